"""Elementary functions that Triton lacks, or has only outside its interpreter."""

import triton
import triton.language as tl

from ..cpu import elementary
from .translate import to_triton

polynomial = to_triton(elementary.polynomial)
log32 = to_triton(elementary.log32)


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    """ln(1 + x). The second term restores what the rounding of 1 + x lost."""
    rounded = 1 + x
    return tl.log(rounded) + (x - (rounded - 1)) / rounded
