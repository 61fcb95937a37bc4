"""Samplers that run many chains in lock step, and know no model.

An energy is minus a log density. Chains are the last dimension of every tensor, which keeps the arithmetic on one
coordinate contiguous.
"""
