"""The initial states of `fit_ode`: `reading` takes the user's prior, and `default` makes a weak one from the data."""
