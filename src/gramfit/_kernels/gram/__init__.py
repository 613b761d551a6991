"""Sum the Gram matrix of some rows."""
