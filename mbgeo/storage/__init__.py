"""Saved results: the netCDF container, its values, and what a file may ask for."""
