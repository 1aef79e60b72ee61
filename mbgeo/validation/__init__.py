"""Folds and scores, on arrays."""
