"""The values that everything else is made of: blocks of rows, labels, keys and double-double arrays."""
