"""Work on the sums: double-double algebra, Cholesky, coordinate and gradient steps."""
