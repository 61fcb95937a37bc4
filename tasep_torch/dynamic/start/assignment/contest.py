"""Fit the ODE to those orders of the components that might be the best.

A few components have few orders, and each that is not hopeless gets a search. With more, a *walk* goes from order to
better order by swaps, and walks from new starts are taken until two of them end at the best.
"""

import itertools
from collections.abc import Callable, Iterator

import torch

from ....core.random import Random
from ...problem import Problem
from ..paths import Candidate, Order, PathSearch
from .orders import FEW_COMPONENTS, TIE, Orders
from .prediction import Prediction

# In nats. The first few items cost the right order far less than this, and it could not win so much back on the others
# from an order that already explains them.
_HOPELESS_START = 20

_GAIN = 0.1  # nats, above the error of a descent
_FITS_PER_STEP = 3  # of a walk, before it ends
_MOST_WALKS = 8
_PRIOR_DRAWS = 64  # whose paths are matched to the components, for each start of a walk


class Contest:
    """Its `candidates` are the best fit so far of each order that has had one."""

    def __init__(
        self, problem: Problem, paths: PathSearch, orders: Orders, goes_on: Callable[[], bool], random: Random
    ) -> None:
        self.candidates: dict[Order, Candidate] = {}
        self._problem = problem
        self._paths = paths
        self._orders = orders
        self._goes_on = goes_on
        self._random = random
        self._posterior = paths.middle(orders.default).posterior
        self.counts = _by_group(self._posterior.likelihood.tally.counts.clamp(min=0))[0]
        self._end_of_walk: dict[Order, Order] = {}  # from each order that one has passed

    def energy(self, order: Order) -> float:
        """With that of the components' priors."""
        return self.candidates[order].energy + self._orders.cost(order)

    @property
    def leader(self) -> Order:
        return min(self.candidates, key=self.energy)

    def run(self) -> None:
        if len(self._orders.default) <= FEW_COMPONENTS:
            self._try_every_order()
        else:
            self._take_walks()

    def _fit(self, order: Order, warm_start: torch.Tensor | None) -> None:
        candidate = self._paths.candidate(order, warm_start)
        if order not in self.candidates or candidate.energy < self.candidates[order].energy:
            self.candidates[order] = candidate

    def _try_every_order(self) -> None:
        at_start = {order: self._paths.first_energy(order) + self._orders.cost(order) for order in self._orders.every()}
        for order in sorted(at_start, key=at_start.__getitem__):
            is_explained = self.candidates and self.candidates[self.leader].explains_the_data
            if is_explained and at_start[order] > at_start[self.leader] + _HOPELESS_START:
                break
            self._fit(order, None)

    def _take_walks(self) -> None:
        ends = []
        for order, warm_start in itertools.islice(self._starts(), _MOST_WALKS):
            self._fit(order, warm_start)
            ends.append(self._walk_from(order))
            near_the_best = [end for end in ends if self.energy(end) < self.energy(self.leader) + _GAIN]
            if len(near_the_best) > 1 or not self._goes_on():
                break
        self._fit_first_tie()

    def _starts(self) -> Iterator[tuple[Order, torch.Tensor | None]]:
        """The order that the components' priors favour, and then those that match paths from the ODE's priors."""
        yield self._orders.favoured(), None
        yield self._best_match(self.counts.new_zeros(self._posterior.prior.size, 1))
        while True:
            yield self._best_match(self._random.normal(self._posterior.prior.size, _PRIOR_DRAWS))

    def _best_match(self, points: torch.Tensor) -> tuple[Order, torch.Tensor]:
        """Of these points, [coordinates, draws], the one whose path suits the components best, and in which order."""
        path = self._posterior.solver.solve(*self._posterior.unpack(points)).states
        log_weights = _by_group(self._problem.scores(path).log_softmax(1))
        orders = [self._orders.matched(self.counts, of_draw) for of_draw in log_weights]
        counts = torch.stack([self.counts[:, order] for order in orders])
        is_solved = path.isfinite().flatten(0, 2).all(0)
        best = int((counts * log_weights).nansum((1, 2)).where(is_solved, -torch.inf).argmax())
        return orders[best], points[None, :, best]

    def _walk_from(self, order: Order) -> Order:
        """The order at which it ends."""
        passed = []
        while order not in self._end_of_walk:
            passed.append(order)
            better = self._step_from(order) if self._goes_on() else None
            if better is None:
                self._end_of_walk[order] = order
            else:
                order = better
        self._end_of_walk |= dict.fromkeys(passed, self._end_of_walk[order])
        return self._end_of_walk[order]

    def _step_from(self, order: Order) -> Order | None:
        """A better order, if one of the most promising neighbours is."""
        candidate = self.candidates[order]
        prediction = Prediction(self._problem, self._posterior, order, candidate.points[0])
        swapped = {pair: self._orders.swapped(order, [pair]) for pair in self._orders.swaps()}
        rises = self._predicted_rises(prediction, order, list(swapped.values()))

        # Swaps that share no state hardly affect each other, so all those that promise a gain are also tried at once.
        together: list[tuple[int, int]] = []
        for pair in sorted(swapped, key=lambda pair: rises[swapped[pair]]):
            if rises[swapped[pair]] < -_GAIN and set(pair).isdisjoint(itertools.chain(*together)):
                together.append(pair)
        leaps = [self._orders.swapped(order, together), self._orders.matched(self.counts, candidate.log_weights)]
        rises |= self._predicted_rises(prediction, order, leaps)
        del rises[order]

        for neighbour in sorted(rises, key=rises.__getitem__)[:_FITS_PER_STEP]:
            if neighbour not in self._end_of_walk:
                self._fit(neighbour, torch.cat([prediction.of([neighbour]).points, candidate.points[:1]]))
            if self.energy(neighbour) < self.energy(order) - _GAIN:
                return neighbour
        return None

    def _fit_first_tie(self) -> None:
        """Of orders that tie, the lexically first is taken, which a walk need not have met."""
        leader = self.leader
        prediction = Prediction(self._problem, self._posterior, leader, self.candidates[leader].points[0])
        neighbours = [self._orders.swapped(leader, [pair]) for pair in self._orders.swaps()]
        rises = self._predicted_rises(prediction, leader, [self._orders.favoured(), *neighbours])
        first = min(order for order, rise in rises.items() if not rise > TIE)
        if first not in self.candidates:
            self._fit(first, prediction.of([first]).points)

    def _predicted_rises(self, prediction: Prediction, order: Order, others: list[Order]) -> dict[Order, float]:
        """In energy, from the order to itself and to each of the others."""
        orders = [order, *others]
        energies = prediction.of(orders).energies.tolist()
        totals = {each: energy + self._orders.cost(each) for each, energy in zip(orders, energies, strict=True)}
        return {each: total - totals[order] for each, total in totals.items()}


def _by_group(values: torch.Tensor) -> torch.Tensor:
    """[chains, groups, states] from [times, states, series, chains]."""
    return values.permute(3, 0, 2, 1).flatten(1, 2)
