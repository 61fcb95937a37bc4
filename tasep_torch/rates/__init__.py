"""Learn a lane's site rates from its density profile. A lane is called a *gene* here, after the commonest use.

Time is in units of the mean wait to enter. A particle's mean *stay* on a site is the site's mean *wait*, which is 1
over its rate, plus the mean time for which it is *blocked* there. The density is the current times the stay, and the
current follows from the stays too. So only the blocked times need a simulation, and only they have its noise.

- `fit` is the way in, `reading` checks its data, and `result` is what it returns.
- `gene` holds one profile with its noise and its loss, and `fitted` sets it beside some waits.
- `stays` has the identities above, and a mean-field inverse. `lanes` simulates.
- `unknowns` says how the waits are tied, and `search` finds the best of them, by `descent`.
- `free_spread` and `tied_spread` find their uncertainty, which `spread` turns into intervals.
"""
