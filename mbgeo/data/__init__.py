"""Tables, formulas, coordinates and grids become checked arrays."""
