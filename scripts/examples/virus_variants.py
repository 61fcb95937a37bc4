"""How fast each variant of a virus grows, and what shares the variants will have in four weeks.

Usage: python virus_variants.py FILE, for a CSV with columns such as date, region, variant and count.
"""

import sys

import pandas as pd

import tasep_torch as tt

fit = tt.fit_variants(pd.read_csv(sys.argv[1]), seed=0)
print(f"Growth per day against {fit.reference}")
print(fit.summary().loc[list(fit.parameters)])

in_four_weeks = fit.times.max() + 28
print(fit.shares(in_four_weeks).to_string(index=False, float_format="{:.3f}".format))
fit.plot(until=in_four_weeks).savefig("variants.png")
print("The shares over the data are in variants.png.")
