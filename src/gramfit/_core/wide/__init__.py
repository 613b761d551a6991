"""Fits with far more features than rows, from the rows themselves."""
