"""How a fit checks itself. A check gives *findings*: sentences that name the place, the evidence and the remedy.

If the model and its priors are right, a draw from the posterior is distributed with the data just as the truth is. So
at a draw, the residuals are independent standard normals, and each unknown has a uniform rank in its prior. A test made
at a draw is therefore exact, with no allowance for what was fitted. The median over draws is taken, so that no finding
hangs on one of them. By Markov's inequality, that at most doubles the chance of a false finding.

`residuals` and `priors` share 1% of false findings between them in this way, however many columns and unknowns there
are. `findings` makes both on a fit, `solves` judges the solver's failures, and `tails` whether the sampler has
reached the posterior's ends.
"""
