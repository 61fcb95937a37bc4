"""Stationary averages with honest error bars. `measuring.measure` is the way in."""
