"""`ols`, its result, and tables of several models."""
