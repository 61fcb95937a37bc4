"""The cell bits in Numba. A vector holds one word of each of 32 lanes.

Read `teams` first, then `run`, and then `steps`.
"""
