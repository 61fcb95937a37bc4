"""The cell bits in Triton. A program is one warp and runs one block, and each of its threads is a lane.

A thread reads only what it wrote itself, so no kernel needs a barrier. Arrays in memory have their lanes last, where
neighbouring threads touch neighbouring addresses. Names in capitals are known as a kernel compiles.

Read `launch` first, and then `steps`.
"""
