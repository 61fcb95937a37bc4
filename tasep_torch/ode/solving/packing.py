"""Carry the nodes of a graph in ordinary tensors, so that torch itself can move them about.

A real number travels as a NaN whose payload is its node's index, and a whole number as the same bits in int64. A mask
travels in int16, which models have no other use for. So a change of kind is always an operation that can be seen.
"""

from typing import Any

import numpy as np
import torch

from .graph import Graph, Node

MOST_NODES = 20_000  # a step holds f seven times, and LLVM's time grows faster than its size

_MASK = torch.int16
_FIRST_MASK_CODE = 2  # after those of false and true
_LOST_PAYLOAD = 0x7FFC << 48  # the bits of a quiet NaN that no arithmetic makes. Those of node i are i + 1 more.
_PAYLOAD_BITS = 2**29  # the lowest bits, which float32 drops


class Untraceable(Exception):
    """f cannot be compiled. The message says why, as a clause about f."""


def true_dtype(dtype: torch.dtype) -> torch.dtype:
    """What a tensor of this type stands for."""
    return torch.bool if dtype == _MASK else dtype


def holds_nodes(argument: Any) -> bool:
    """Or may do so, as a NaN or a mask may."""
    if not isinstance(argument, torch.Tensor):
        return False
    if argument.dtype == torch.int64:
        return bool((argument > _LOST_PAYLOAD).any())
    return argument.dtype == _MASK or bool(argument.isnan().any())


def pack(values: Any, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    """An array of values, as a tensor that stands for one of this type."""
    values = np.asarray(values, object)
    is_node = np.array([isinstance(value, Node) for value in values.flat], bool).reshape(values.shape)
    indices = np.array([node.index for node in values[is_node]], np.int64)
    if indices.max(initial=0) > MOST_NODES:
        raise Untraceable(f"it has over {MOST_NODES:,} operations")
    numbers = np.where(is_node, 0.0, values).astype(np.float64)
    if true_dtype(dtype) == torch.bool:
        codes = np.array(numbers != 0, np.int16)
        codes[is_node] = _FIRST_MASK_CODE + indices
        return torch.from_numpy(codes)
    if not dtype.is_floating_point:
        numbers = numbers.astype(np.int64)
    numbers.view(np.int64)[is_node] = _LOST_PAYLOAD + 1 + indices
    return torch.from_numpy(numbers)


def unpack(graph: Graph, tensor: torch.Tensor) -> np.ndarray:
    """An array of values. It takes any real tensor."""
    if tensor.is_complex():
        raise Untraceable("it uses complex numbers")
    tensor = tensor.detach().cpu()
    numbers = tensor.double().numpy()
    values = numbers.astype(object)
    if tensor.dtype == _MASK:
        indices = tensor.numpy() - _FIRST_MASK_CODE
    else:
        bits = tensor.numpy() if tensor.dtype == torch.int64 else numbers.view(np.int64)
        if (bits == _LOST_PAYLOAD).any():
            raise Untraceable("it passes through float32")
        indices = np.maximum(bits, _LOST_PAYLOAD) - (_LOST_PAYLOAD + 1)
    is_node = (indices >= 0) & (indices < _PAYLOAD_BITS)
    values[is_node] = [graph.nodes[index] for index in np.asarray(indices)[is_node]]
    return values
