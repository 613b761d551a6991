"""How kernels are written: decorators, argument types, tracing, vectors and double-double arithmetic."""
