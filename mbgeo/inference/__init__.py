"""Objectives, the optimiser, profiles, priors and NUTS."""
