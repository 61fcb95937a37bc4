"""Decide which component belongs to which state of the ODE. The items alone cannot say, but the ODE and priors may.

An *order* lists the component of each state. `symmetry` finds the states that f and the priors do not tell apart, and
`orders` keeps one of the orders that differ only among those. `prediction` rates many orders by one linearisation,
`contest` fits the ODE to the promising ones, and `best` picks the winner and tells of any close rival.
"""
