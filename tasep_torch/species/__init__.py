"""Tell species apart by their particles' trials, with mixtures that do not change in time.

`em` finds the maximum of the likelihood, `gibbs` samples the posterior, and `count` finds the number of species. The
modules beside them hold what all three share: the law of the trials, the histogram of the data, and the result.
"""
