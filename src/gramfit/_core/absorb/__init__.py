"""Least squares with absorbed effects and instruments. Of the rows it keeps only their levels and weights."""
