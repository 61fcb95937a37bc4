"""How much faster than the first each variant of a virus grows.

Usage: python virus_variants.py FILE, for a CSV with the columns date, variant and sequences.
"""

import sys

import pandas as pd
from torch.distributions import Normal

import tasep_torch as tt

table = pd.read_csv(sys.argv[1], parse_dates=["date"])
counts = table.pivot_table(values="sequences", index="date", columns="variant", aggfunc="sum", fill_value=0)
days = (counts.index - counts.index[0]).days
first, *others = counts.columns

prior = {variant: Normal(0, 0.5) for variant in others}
fit = tt.fit_ode_mixture(tt.constant_growth, days, counts, components=tt.Counts(), prior=prior, seed=0)
print(f"Growth per day against {first}")
print(fit.summary().loc[others])

forecast = fit.weight_paths([days[-1] + 14])
print("Shares in two weeks:", forecast.mean[0].cpu().numpy().round(3))
