"""From a kernel's source to machine code in the process: compile it with Numba, keep it on disk, load it without."""
