"""What bases learn from the rows before a fit: centres, knots, means and kinds of column."""
