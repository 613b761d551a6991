"""Standard errors, tests, and the table that shows them."""
