"""From an ODE model to draws from its posterior. `fit_ode` and `fit_ode_mixture` both go this way.

1. `arguments` reads what the two calls share, and `driver.build_posterior` makes the `posterior` density.
2. Many starts make a `descent` of an energy with `tempering`. `fit_ode` does so in the rounds of its `search`, which
   `matching` and the user's `guesses` lead. `multistart` polishes the modes, on the `gauss_newton` expansion.
3. `sample` chooses the MCMC kernel and runs it. If the likelihood is a `surrogate`, delayed acceptance makes the draws
   exact.
4. `report` turns the draws into an `ODEFit`.

All along, `accuracy` tightens the solver's tolerance as far as the points in hand need.
"""
