"""A model and its data, checked against each other and laid out for the numerical core."""
