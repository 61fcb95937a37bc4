"""The states at time 0: `rows` that are given, `profiles` to draw from, a model's `own`, and the jam behind a `step`.

Each is a `Start`, whose interface is in `base`. All are made on the host, so they are the same for every device.
"""
