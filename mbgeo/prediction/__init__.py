"""Kriging, simulation and predictive distributions."""
