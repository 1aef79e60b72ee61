"""Correlation families, their sums and products, anisotropy and parameters."""
