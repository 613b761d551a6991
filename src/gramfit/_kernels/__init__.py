"""Compiled kernels. They allocate nothing and hold no lock: arrays in, arrays out."""
