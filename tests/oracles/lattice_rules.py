"""Every way in which a lattice can leave a state, written out from the rules, and the chain that these make.

A state is a tuple that holds the (site, species) of each particle's rear, in the order of the sites. A start is a dict
that gives some states their probabilities.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

_ROUNDING = 1e-15  # in a sum of shares


class Crossing(NamedTuple):
    species: int
    bond: int
    direction: int  # 1 is forward, and -1 back


class Move(NamedTuple):
    rate: float  # or probability
    lifted: tuple = ()  # the sites that it empties
    placed: tuple = ()  # the (site, species) that it then fills
    crossings: tuple = ()
    arrivals: tuple = ()  # the species that come from outside


class Rules:
    """With `has_extra_cell`, a particle that leaves a parallel lane rests for one step on site `length`."""

    def __init__(self, lattice, has_extra_cell=False):
        self.lattice = lattice
        self.rates = lattice.rates()
        self.has_extra_cell = has_extra_cell

    def moves(self, state):
        """In continuous time one thing happens at once, and in parallel time any combination."""
        rears = {site: species for site, species in state if site < self.lattice.length}
        if not self.lattice.continuous:
            return self._whole_steps(rears)
        kinds = self._hops, self._entries, self._hops_back, self._overtakes, self._attachments, self._detachments
        return [move for kind in kinds for move in kind(rears) if move.rate]

    def after(self, state, move):
        staying = [(site, species) for site, species in state if site < self.lattice.length and site not in move.lifted]
        return tuple(sorted(staying + list(move.placed)))

    def _whole_steps(self, rears):
        rivals = [[hop] for hop in self._hops(rears)] + [list(self._entries(rears))]
        choices = [[move for move in _or_nothing(moves) if move.rate > 0] for moves in rivals]
        return [_together(moves) for moves in itertools.product(*choices)]

    def _site(self, position):
        return position % self.lattice.length if self.lattice.is_ring else position

    def _hops(self, rears):
        for site, species in rears.items():
            if self._site(site + self.lattice.size) not in rears:
                target = self._site(site + 1)
                stays = target < self.lattice.length or self.has_extra_cell
                placed = ((target, species),) if stays else ()
                yield Move(self.rates[species, site], (site,), placed, (Crossing(species, site, 1),))

    def _hops_back(self, rears):
        for site, species in rears.items() if self.lattice.back is not None else ():
            target = self._site(site - 1)
            if target >= 0 and self._site(site - self.lattice.size) not in rears:
                yield Move(self.lattice.back[species], (site,), ((target, species),), (Crossing(species, target, -1),))

    def _overtakes(self, rears):
        for site, species in rears.items() if self.lattice.overtake is not None else ():
            ahead = self._site(site + self.lattice.size)
            passed = rears.get(ahead, species)
            if passed != species:
                bonds = [self._site(site + step) for step in range(self.lattice.size)]
                crossings = [Crossing(species, bond, 1) for bond in bonds]
                crossings += [Crossing(passed, bond, -1) for bond in bonds]
                placed = (ahead, species), (site, passed)
                yield Move(self.lattice.overtake[species][passed], (site, ahead), placed, tuple(crossings))

    def _entries(self, rears):
        if not self.lattice.is_ring:
            yield from self._landings(rears, 0, self.lattice.alpha)

    def _attachments(self, rears):
        for site in range(self.lattice.length) if self.lattice.attach else ():
            yield from self._landings(rears, site, self.lattice.attach)

    def _landings(self, rears, site, rate):
        size = self.lattice.size
        if not any(self._site(near) in rears for near in range(site - size + 1, site + size)):
            for species, share in enumerate(self.lattice.mix):
                yield Move(rate * share, placed=((site, species),), arrivals=(species,))

    def _detachments(self, rears):
        for site, species in rears.items() if self.lattice.detach is not None else ():
            yield Move(self.lattice.detach[species], lifted=(site,))


def _or_nothing(moves):
    rest = 1 - math.fsum(move.rate for move in moves)
    return [*moves, Move(rest if rest > _ROUNDING else 0)]


def _together(moves):
    return Move(
        rate=math.prod(move.rate for move in moves),
        lifted=sum((move.lifted for move in moves), ()),
        placed=sum((move.placed for move in moves), ()),
        crossings=sum((move.crossings for move in moves), ()),
        arrivals=sum((move.arrivals for move in moves), ()),
    )


class Chain:
    """Every state that some lead to, which come first in their order, and every transition between them."""

    def __init__(self, rules, first_states):
        self.states = list(first_states)
        numbers = {state: number for number, state in enumerate(self.states)}
        sources = []
        targets = []
        moves = []
        for source, state in enumerate(self.states):  # which grows
            for move in rules.moves(state):
                target = rules.after(state, move)
                if target not in numbers:
                    numbers[target] = len(self.states)
                    self.states.append(target)
                sources.append(source)
                targets.append(numbers[target])
                moves.append(move)
        self.source = np.array(sources, int)
        self.target = np.array(targets, int)
        self.rate = np.array([move.rate for move in moves], float)

        length = rules.lattice.length
        species_count = len(rules.lattice.hop)
        crossed = [[(k * length + bond, direction) for k, bond, direction in move.crossings] for move in moves]
        self.crossings = _table(crossed, species_count * length)  # [transitions, species × bonds]
        arrived = [[(species, 1) for species in move.arrivals] for move in moves]
        self.arrivals = _table(arrived, species_count)  # [transitions, species]

    def flows(self, factors=1):
        """[sources, targets], the rates, each times its transition's factor."""
        return sparse.csr_array((self.rate * factors, (self.source, self.target)), (len(self.states),) * 2)

    def generator(self):
        flows = self.flows(self.source != self.target)
        return (flows - sparse.diags_array(flows.sum(1))).tocsr()

    def occupancy(self, species_count, cells):
        """[states, species × cells], 1 where there is a rear."""
        return _table([[(k * cells + site, 1) for site, k in state] for state in self.states], species_count * cells)


def _table(rows, columns):
    """A sparse array, from the (column, value) of each row."""
    entries = [(number, column, value) for number, row in enumerate(rows) for column, value in row]
    numbers, places, values = np.array(entries, int).reshape(-1, 3).T
    return sparse.csr_array((values.astype(float), (numbers, places)), (len(rows), columns))


def usual_start(lattice):
    """An empty lane, or a ring's jam with its leader on site 0, for each draw of the species."""
    if not lattice.is_ring:
        return {(): 1.0}
    sites = [-n * lattice.size % lattice.length for n in range(lattice.particles)]
    if lattice.species is not None:
        return {tuple(sorted(zip(sites, lattice.species, strict=True))): 1.0}
    return _independent([{((site, k),): share for k, share in enumerate(lattice.mix)} for site in sites])


def start_from_cells(cells):
    """From a row that has 0 for an empty cell, and else the species + 1."""
    return {tuple((site, int(value) - 1) for site, value in enumerate(cells) if value): 1.0}


def start_from_density(species_density):
    """Each cell is filled by itself, with the probabilities [species, cells]."""
    cells = []
    for site, shares in enumerate(np.transpose(species_density)):
        filled = {((site, species),): share for species, share in enumerate(shares)}
        rest = 1 - math.fsum(shares)
        cells.append({(): rest if rest > _ROUNDING else 0} | filled)
    return _independent(cells)


def _independent(parts):
    """A start that is made of one choice from each of some starts."""
    start = {}
    for choice in itertools.product(*(part.items() for part in parts)):
        probability = math.prod(share for _, share in choice)
        if probability > 0:
            start[tuple(sorted(sum((particles for particles, _ in choice), ())))] = probability
    return start
