"""From an ODE model to draws from its posterior. `fit_ode` and `fit_ode_mixture` both go this way.

1. `arguments` reads what the two calls share, and `driver.build_posterior` makes the `posterior` density.
2. `multistart` looks for its modes and polishes them, by Levenberg-Marquardt steps on the `gauss_newton` expansion.
   `fit_ode` gets its first guess from `matching`.
3. `sample` chooses the MCMC kernel and runs it, in the coordinates of `reparameterise`. If the likelihood is a
   `surrogate`, delayed acceptance makes the draws exact.
4. `report` turns the draws into an `ODEFit`.

All along, `accuracy` gives the solver as many steps as the points in hand need.
"""
