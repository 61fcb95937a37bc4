"""The engine that finds hop times by last-passage percolation, one particle after another."""
