"""Fits whose coefficients may rest on a bound or at zero: the lasso, non-negative and constrained least squares."""
