"""Matplotlib figures of arrays and tables. Results import these when first asked to plot."""
