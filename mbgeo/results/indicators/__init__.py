"""The results of indicator kriging."""
