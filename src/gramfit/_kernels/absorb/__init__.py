"""Kernels for absorbed effects: rows against their levels, and the equations among levels."""
