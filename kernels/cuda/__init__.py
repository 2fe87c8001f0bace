"""Hand-written ``numba.cuda`` kernels and their launchers, one operation a file."""
