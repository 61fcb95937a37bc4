"""The growth of variants against the first, from a CSV with the columns date, variant and sequences."""

import sys

import pandas as pd
from torch.distributions import Normal

import tasep_torch as tt

counts = pd.read_csv(sys.argv[1], parse_dates=["date"]).pivot_table("sequences", "date", "variant", "sum", 0)
days = (counts.index - counts.index[0]).days
prior = {variant: Normal(0, 0.5) for variant in counts.columns[1:]}
fit = tt.fit_ode_mixture(tt.constant_growth, days, counts, components=tt.Counts(), prior=prior, seed=0)
print(f"Growth per day against {counts.columns[0]}\n{fit.summary().loc[list(prior)]}")
print("Shares in two weeks:", fit.weight_paths([days[-1] + 14]).mean[0].cpu().numpy().round(3))
