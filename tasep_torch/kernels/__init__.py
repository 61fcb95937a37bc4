"""What the Numba and the Triton kernels stand on."""
