"""`Conditionals` on a CPU. A few points at a time go through all the axes, so their features never leave the cache."""

from typing import NamedTuple

import numpy as np
import torch

from ..kernels.cpu import simd
from ..kernels.cpu.elementary import exp64
from ..kernels.cpu.jit import inline, kernel
from ..kernels.cpu.threads import run_in_chunks
from .regression import CLIP
from .ridge import Mapped

_LANES = 16  # several registers, so that no multiply-add waits for the one before
_SECONDS_PER_COEFFICIENT = 5e-11  # of a point, roughly


class _Job(NamedTuple):
    of_means: np.ndarray
    of_log_sds: np.ndarray
    restores: bool
    given: np.ndarray
    mapped: np.ndarray
    log_volume: np.ndarray


def transform(of_means: torch.Tensor, of_log_sds: torch.Tensor, given: torch.Tensor, restores: bool) -> Mapped:
    """Scores from residuals if it `restores`, and otherwise residuals from scores."""
    count = given.shape[1]
    result = Mapped(given.new_empty(given.shape), given.new_empty(count))
    job = _Job(
        of_means=of_means.contiguous().numpy(),
        of_log_sds=of_log_sds.contiguous().numpy(),
        restores=restores,
        given=given.contiguous().numpy(),
        mapped=result.points.numpy(),
        log_volume=result.log_volume.numpy(),
    )
    seconds_each = _SECONDS_PER_COEFFICIENT * of_means.numel()
    run_in_chunks(lambda start, stop, _: _transform(job, start, stop), count, seconds_each, _LANES)
    return result


@kernel
def _transform(job: _Job, start: int, stop: int) -> None:
    simd.align_stack()
    one = simd.full(_LANES, 1, np.float64)
    quadratic = simd.repeat(one, job.of_means.shape[1])
    linear = simd.repeat(one, job.of_log_sds.shape[1])
    values = simd.repeat(one, len(job.given) + 1)  # of each axis, and then the log volume
    by_lane = simd.scalars(values)
    for first in range(start, stop, _LANES):
        count = min(_LANES, stop - first)
        for axis in range(len(job.given)):
            _copy(job.given[axis, first:], by_lane[axis], count)
        _transform_lanes(job, values, quadratic, linear)
        for axis in range(len(job.given)):
            _copy(by_lane[axis], job.mapped[axis, first:], count)
        _copy(by_lane[-1], job.log_volume[first:], count)


@inline
def _transform_lanes(job: _Job, values: np.ndarray, quadratic: np.ndarray, linear: np.ndarray) -> None:
    """The values are replaced, and the features are filled in on the way."""
    log_volume = simd.full(_LANES, 0, np.float64)
    row = 1
    for axis in range(len(job.given)):
        mean = _dot(job.of_means[axis], quadratic, row)
        log_sd = _dot(job.of_log_sds[axis], linear, min(axis + 1, len(linear)))
        log_volume = log_volume + log_sd
        if job.restores:
            score = simd.fma(values[axis], exp64(log_sd), mean)
            values[axis] = score
        else:
            score = values[axis]
            values[axis] = (score - mean) * exp64(0 - log_sd)

        quadratic[row] = score
        row += 1
        if axis + 1 < len(linear):
            clipped = min(max(score, -CLIP), CLIP)
            linear[axis + 1] = clipped
            for other in range(axis + 1):
                quadratic[row + other] = clipped * linear[other + 1]
            row += axis + 1
    values[len(job.given)] = log_volume


@inline
def _dot(coefficients: np.ndarray, features: np.ndarray, count: int) -> simd.Vector:
    total = simd.full(_LANES, 0, np.float64)
    for index in range(count):
        total = simd.fma(features[index], coefficients[index], total)
    return total


@inline
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
