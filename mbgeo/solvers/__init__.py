"""The only code that factorises a covariance matrix."""
