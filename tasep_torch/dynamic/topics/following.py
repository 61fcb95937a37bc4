"""How the labels follow a move of the weights, in Numba.

A few documents far out in a topic's tail fix its growth rate, and the rate fixes their labels. Moves of each given the
other would crawl. So a sampler moves the weights as if each document had *fixed densities* under the topics, with its
label summed out. A second Metropolis test then makes that move exact, as in delayed acceptance.

For that test the documents take their new weights one at a time. Each one's label is summed over, given the other
labels, and is then drawn again. The product of those sums' ratios stands for the ratio of the exact densities, as in
annealed importance sampling. The way back takes the documents in the opposite order, so a coin chooses the order.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ...kernels.cpu.jit import inline, kernel
from .corpus import Corpus
from .sweeps import Labelling, counted, invert, log_predictive, relabel

_PLAUSIBLE = 3e-3  # a topic less probable than this is left out of the sum, and out of the draw
_WIDEST_PRODUCT = 1e30  # of ratios, before its logarithm is taken, since one for each document would be slow
_EVEN_OFFERS = 0.04  # are spread over all the topics, so that every label stays within reach


class Guide(NamedTuple):
    """What is known of the documents in advance."""

    densities: np.ndarray  # [documents, topics], the fixed ones
    is_held: np.ndarray  # [documents], whether each must keep its label
    group: np.ndarray  # [documents]


class Route(NamedTuple):
    """The documents in blocks, each of which has a test of its own."""

    documents: np.ndarray
    ends: np.ndarray  # [blocks]. Each is the slice of the documents from the last one's end to its own.
    passes: int  # each of which takes the log-weights an equal part of the way


@kernel
def move_chains(
    corpus: Corpus,
    guide: Guide,
    route: Route,
    labels: np.ndarray,
    log_weights: np.ndarray,
    proposed: np.ndarray,
    sweeps: int,
    generator: np.random.Generator,
    passed: np.ndarray,
) -> None:
    """Follow each chain's move, and then sweep under the weights that it has reached.

    The labels are [chains, documents], both log-weights [chains, groups, topics], and the result `passed` is
    [chains, blocks]. There may be sweeps only if there is one block.
    """
    group_count, topic_count = log_weights.shape[1:]
    ladder = np.empty((route.passes + 1, group_count, topic_count))
    for chain in range(len(labels)):
        for rung in range(route.passes + 1):
            share = rung / route.passes
            for group in range(group_count):
                for topic in range(topic_count):
                    log_weight = (1 - share) * log_weights[chain, group, topic] + share * proposed[chain, group, topic]
                    ladder[rung, group, topic] = math.exp(log_weight)
        labelling = counted(corpus, labels[chain], topic_count, route.documents)
        _follow(corpus, guide, route, labelling, ladder, generator, passed[chain])
        if sweeps:
            reached = ladder[-1] if passed[chain, 0] else ladder[0]
            _metropolis_sweeps(corpus, guide, labelling, reached, sweeps, generator)


@inline
def _follow(
    corpus: Corpus,
    guide: Guide,
    route: Route,
    labelling: Labelling,
    ladder: np.ndarray,
    generator: np.random.Generator,
    passed: np.ndarray,
) -> None:
    """Along a ladder of weights, [rungs, groups, topics]. A block that fails its test gets its labels back."""
    labels_before = labelling.labels.copy()
    odds = np.empty(len(labelling.totals))
    start = 0
    for block, end in enumerate(route.ends):
        is_backwards = generator.random() < 0.5
        log_ratio = 0.0
        ratio = 1.0
        for rung in range(route.passes):
            weights = ladder[rung]
            new_weights = ladder[rung + 1]
            for place in range(start, end):
                document = route.documents[start + end - 1 - place if is_backwards else place]
                ratio *= _carry(corpus, guide, labelling, weights, new_weights, document, odds, generator)
                if not 1 / _WIDEST_PRODUCT < ratio < _WIDEST_PRODUCT:
                    log_ratio += math.log(ratio)
                    ratio = 1.0
        passed[block] = math.log(generator.random() / ratio) < log_ratio
        if not passed[block]:
            for place in range(start, end):
                relabel(corpus, labelling, route.documents[place], labels_before[route.documents[place]])
        start = end


# It makes no array, and to count references to the dozen that it reads would double the time of a pass.
@register_jitable(forceinline=True, error_model="numpy", _nrt=False)
def _carry(
    corpus: Corpus,
    guide: Guide,
    labelling: Labelling,
    weights: np.ndarray,
    new_weights: np.ndarray,
    document: int,
    odds: np.ndarray,
    generator: np.random.Generator,
) -> float:
    """Give one document its new weights. Returns the exact ratio over that under the fixed densities."""
    group = guide.group[document]
    current = labelling.labels[document]
    fixed_before = 0.0
    fixed_after = 0.0
    for topic in range(len(odds)):
        before = weights[group, topic] * guide.densities[document, topic]
        after = new_weights[group, topic] * guide.densities[document, topic]
        odds[topic] = before + after  # the same on the way back
        fixed_before += before
        fixed_after += after
    least = _PLAUSIBLE * (fixed_before + fixed_after)
    is_certain = odds[current] > fixed_before + fixed_after - least
    if is_certain or odds[current] <= least or guide.is_held[document]:
        return new_weights[group, current] / weights[group, current] * fixed_before / fixed_after

    highest = -math.inf
    for topic in range(len(odds)):
        odds[topic] = log_predictive(corpus, labelling, document, topic) if odds[topic] > least else -math.inf
        highest = max(highest, odds[topic])
    exact_before = 0.0
    exact_after = 0.0
    for topic in range(len(odds)):
        density = math.exp(odds[topic] - highest) if odds[topic] > -math.inf else 0.0
        odds[topic] = new_weights[group, topic] * density
        exact_before += weights[group, topic] * density
        exact_after += odds[topic]
    relabel(corpus, labelling, document, invert(odds, generator.random() * exact_after))
    return exact_after / exact_before * fixed_before / fixed_after


@inline
def _metropolis_sweeps(
    corpus: Corpus, guide: Guide, labelling: Labelling, weights: np.ndarray, sweeps: int, generator: np.random.Generator
) -> None:
    """Offer each document a label, by probabilities that do not depend on any label. `weights` is [groups, topics].

    The offer of the label that it has costs nothing, so the work goes to the documents whose labels are in doubt.
    """
    offers = _offers(guide, weights)
    for _ in range(sweeps):
        for document in range(len(offers)):
            current = labelling.labels[document]
            uniform = generator.random() - offers[document, current]
            if uniform < 0 or guide.is_held[document]:
                continue
            offered = invert(offers[document], uniform, current)
            gain = log_predictive(corpus, labelling, document, offered)
            gain -= log_predictive(corpus, labelling, document, current)
            for_offered = math.exp(gain) * weights[guide.group[document], offered] * offers[document, current]
            for_current = weights[guide.group[document], current] * offers[document, offered]
            if generator.random() * for_current < for_offered:
                relabel(corpus, labelling, document, offered)


@inline
def _offers(guide: Guide, weights: np.ndarray) -> np.ndarray:
    """[documents, topics]. The root flattens them, since a document's probabilities shift with the other labels."""
    document_count, topic_count = guide.densities.shape
    offers = np.empty((document_count, topic_count))
    for document in range(document_count):
        group = guide.group[document]
        total = 0.0
        for topic in range(topic_count):
            offers[document, topic] = math.sqrt(weights[group, topic] * guide.densities[document, topic])
            total += offers[document, topic]
        scale = (1 - _EVEN_OFFERS) / total
        for topic in range(topic_count):
            offers[document, topic] = scale * offers[document, topic] + _EVEN_OFFERS / topic_count
    return offers
