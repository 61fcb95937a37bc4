"""Sums of floats that have the same bits on every device, and for any number of threads.

Torch's own reductions add in an order that depends on the device and on the tensor's shape. But every device rounds the
sum, difference, product or quotient of two tensors alike. So a calculation agrees bit for bit if it keeps to those, and
to the sums here. It may multiply by a plain number, but not divide by one, which CUDA does through the reciprocal.
"""

from typing import Any

import torch


def ordered_sum(values: torch.Tensor, dimension: int) -> torch.Tensor:
    """By adding the back half to the front, again and again. Zeros at the end change nothing."""
    terms: Any = values.numpy() if values.is_cpu else values  # NumPy is several times quicker over small arrays
    terms = terms.swapaxes(0, dimension)
    while len(terms) > 1:
        half = 1 << ((len(terms) - 1).bit_length() - 1)  # the largest power of two below their number
        back = terms[half:]
        if len(back) == half:
            terms = terms[:half] + back
        else:
            terms = terms[:half] * 1  # a copy, in either library
            terms[: len(back)] += back
    return torch.as_tensor(terms.swapaxes(0, dimension).squeeze(dimension), device=values.device)


def ordered_mean(values: torch.Tensor, dimension: int) -> torch.Tensor:
    return ordered_sum(values, dimension) * (1 / values.shape[dimension])
