"""Lanes that all draw the same random numbers, behind `engine.LaneRunner`."""

import numpy as np
import torch

from ...core.devices import from_host, in_parts, scaled_to
from ...core.progress import Bar
from ..engine import Span
from ..models import Model
from ..ordered_sums import ordered_mean
from .geometry import geometry_of
from .gradients.recorded_run import RecordedRun, TimeWeights, sets_on_a_tape
from .state import LatticeState
from .stationary.forgetting import forgetting_of
from .stationary.open import COUPLED_REPLICAS, OpenReplicas
from .stationary.replicas import numbered, plan_of

_SITES_AT_ONCE = {"cpu": 2**19, "cuda": 2**26}  # of all the replicas. Each has about ten numbers.


class CommonLanes:
    def __init__(self, model: Model, seed: int, device: torch.device) -> None:
        self._geometry = geometry_of(model)
        self._lengths = model.flat("length", np.arange(model.member_count))
        self._seed = seed
        self._device = device

    def burn_ins(self, most_rows: int, bar: Bar) -> np.ndarray:
        members = np.arange(len(self._lengths))
        rows = np.empty(len(members))
        for part in in_parts(members, self._sets_at_once(members, COUPLED_REPLICAS)):
            rows[part] = forgetting_of(self._start(part, COUPLED_REPLICAS), most_rows, bar).rows
        return rows

    def parts(self, members: np.ndarray, span: Span, replicas: int, differentiable: bool) -> list[np.ndarray]:
        at_once = self._sets_at_once(members, replicas)
        if differentiable:
            at_once = min(at_once, sets_on_a_tape(sum(span), replicas, self._longest(members), self._device))
        return in_parts(members, at_once)

    def run(self, members: np.ndarray, span: Span, replicas: int, differentiable: bool) -> "_Blocking":
        return _Blocking(RecordedRun(self._start(members, replicas), span, keeps_tape=differentiable), span.measured)

    def _sets_at_once(self, members: np.ndarray, replicas: int) -> int:
        return max(scaled_to(self._device, _SITES_AT_ONCE) // (replicas * self._longest(members)), 1)

    def _longest(self, members: np.ndarray) -> int:
        return int(self._lengths[members].max())

    def _start(self, members: np.ndarray, replicas: int) -> OpenReplicas:
        lattices = numbered(np.zeros_like(members), replicas, self._device)
        state = LatticeState.start(plan_of(self._geometry, members, self._seed), lattices)
        return OpenReplicas(state, weights=np.ones((len(members), replicas)))


class _Blocking:
    def __init__(self, run: RecordedRun, particles: int) -> None:
        self._run = run
        self._particles = particles
        self.times = (run.blocked / particles).cpu().numpy()

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        run = self._run
        on_blocked = from_host(weights[:, None] / self._particles, run.blocked.device)
        on_times = TimeWeights(torch.zeros_like(on_blocked), on_blocked, torch.zeros_like(run.durations))
        _, on_hops = run.walk_back(on_times)
        return ordered_mean(on_hops[:, :, 0], 1).cpu().numpy()
