"""What fitting, sampling, predicting and validating return."""
