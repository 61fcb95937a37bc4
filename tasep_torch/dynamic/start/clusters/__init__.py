"""Find a mixture's components by maximum likelihood, with no ODE. Each period of time has weights of its own.

A *membership*, [components, items], holds the probability that each item is of each component. `m_steps` turns one into
parameters, `em` climbs to the nearest peak, `geometry` guesses memberships from where the items lie, and `moves` leaves
a false peak by splitting some components and merging others. `find` puts these together.
"""
