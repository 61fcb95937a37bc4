"""Species from continuous tracks, and which vehicles they can be told for."""

import numpy as np
import torch

from ..species.labelling import UNDETERMINED
from .free_speeds import FREE_DOUBT, FreeSpeeds, free_speeds
from .paths import Tracks
from .result import Finding
from .speed_mixture import SpeedMixture, fit_speeds
from .stretches import cut_into_stretches

_UNSTEADY = 0.15  # the fluctuation of a crowd that stops and goes
_FEWEST_FREE = 2  # vehicles, from which a species can be told
_MORE_LIKELY_THAN_NOT = 0.5
_TELLING = 2.5  # a likelihood ratio. Being held at a slow species' usual speed gives 2 for a faster, and says nothing.
_RARE_ERRORS = 0.02  # the share of all labels that are expected to be wrong ones of vehicles that were held up
_MOSTLY_HELD = 0.1  # the share of free vehicles
_WITHIN_A_SPECIES = 4  # spreads


def by_free_driving(tracks: Tracks, species: int | None, seed: int) -> Finding:
    labels = np.full(len(tracks.runs), UNDETERMINED)
    probability = np.full(len(labels), np.nan)
    stretches = cut_into_stretches(tracks)
    if stretches is None or stretches.fluctuation > _UNSTEADY:
        notes = ["Speeds are too unsteady, or positions too coarse, to show free driving."] if stretches else []
        return _finding(labels, probability, speed=np.zeros(0), mix=np.zeros(0), notes=notes)
    shown = free_speeds(tracks, stretches)
    if np.sum(np.isfinite(shown.log_speed) & (shown.doubt < FREE_DOUBT)) < _FEWEST_FREE:
        return _finding(labels, probability, speed=np.zeros(0), mix=np.zeros(0), notes=[])

    (seen,) = np.nonzero(np.isfinite(shown.log_speed))
    shown = shown._replace(log_speed=shown.log_speed[seen], doubt=shown.doubt[seen])
    mixture = fit_speeds(shown.log_speed, shown.doubt, species, stretches.fluctuation, seed)
    is_told = _can_be_told(shown, mixture)
    labels[seen[is_told]] = mixture.probabilities[is_told].argmax(1)
    probability[seen[is_told]] = mixture.probabilities[is_told].max(1)
    return _finding(labels, probability, mixture.speed, mixture.mix, shown.remarks)


def _finding(
    labels: np.ndarray, probability: np.ndarray, speed: np.ndarray, mix: np.ndarray, notes: list[str]
) -> Finding:
    return Finding(
        labels=torch.from_numpy(labels),
        probability=torch.from_numpy(probability),
        speed=torch.from_numpy(speed),
        mix=torch.from_numpy(mix),
        method="free driving",
        remark="No vehicle was seen to drive freely for long enough.",
        notes=tuple(notes),
    )


def _can_be_told(shown: FreeSpeeds, mixture: SpeedMixture) -> np.ndarray:
    """Those that drove freely, those whose tracks speak for one species, and more for as long as errors stay rare."""
    came_near = shown.log_speed > np.log(mixture.speed[-1]) - _WITHIN_A_SPECIES * mixture.spread[-1]
    drove_freely = (shown.doubt < FREE_DOUBT) & came_near & (mixture.probabilities.sum(1) > _MORE_LIKELY_THAN_NOT)
    if len(mixture.mix) == 1 and drove_freely.mean() < _MOSTLY_HELD:  # other species could hide in the queue
        return drove_freely
    probability = mixture.probabilities.max(1)
    is_open = ~drove_freely & came_near & (probability > _MORE_LIKELY_THAN_NOT)

    likelihoods = mixture.probabilities / mixture.mix
    own = likelihoods[np.arange(len(probability)), mixture.probabilities.argmax(1)]
    speaks = own >= _TELLING * (likelihoods.sum(1) - own)

    descending = -np.sort(-probability[is_open])
    is_too_many = (1 - descending).cumsum() > _RARE_ERRORS * (drove_freely.sum() + 1 + np.arange(len(descending)))
    is_affordable = probability > descending[is_too_many].max(initial=0)
    return drove_freely | (is_open & (speaks | is_affordable))
