"""How kernels are written and compiled: tracing, vectors and double-double arithmetic."""
