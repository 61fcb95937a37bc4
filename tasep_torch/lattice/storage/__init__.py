"""Runs on disk: a folder holds `_run.json` and one Parquet file for each chunk of lattices.

`streaming` writes or resumes a folder, and `reading` loads one. Both learn from `inspection` which chunks are sound.
"""
