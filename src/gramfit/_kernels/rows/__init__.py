"""Read rows into tiles, and apply coefficients to them."""
