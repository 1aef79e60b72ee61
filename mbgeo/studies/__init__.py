"""Comparisons and simulation studies, above the models."""
