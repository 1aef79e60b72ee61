"""Empirical variograms and their least-squares fits."""
