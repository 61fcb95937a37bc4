"""What the Numba (CPU) and the Triton (GPU) kernels stand on.

Arithmetic that both need is written once, with the vectors of `cpu.simd`, and `gpu.translate` turns it into Triton.
Loops over data, and the layout of memory, are written for each back end.
"""
