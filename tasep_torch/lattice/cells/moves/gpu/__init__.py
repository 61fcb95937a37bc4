"""The cell moves in Triton. A program is one warp, and each of its threads runs one lattice.

A thread works on its own row of the records, and no other touches it. Every thread picks its own site, so no layout
could make their accesses neighbours. In a row, at least the two cells of a move lie in one sector of the cache.

Read `launch` first, and then `bursts`. Names in capitals are known as a kernel compiles.
"""
