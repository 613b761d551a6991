"""Passes over the rows, and the sums that they give."""
