"""Families of random small ODE problems that lean towards the edges. Each takes a generator and gives a `Problem`."""

from . import counts, inputs, rates, ridges, shapes

FAMILIES = {
    family.__name__: family
    for family in [
        rates.decay,
        rates.decades,
        rates.fast_absorption,
        rates.stiff_exchange,
        rates.stiff_tracking,
        rates.michaelis_menten,
        inputs.pulse,
        inputs.daily_infusion,
        inputs.gaussian_pulse,
        inputs.unknown_switch,
        inputs.doses,
        inputs.steady_start,
        counts.dying_out,
        counts.incidence,
        counts.mixed_columns,
        shapes.flip_flop,
        shapes.logistic,
        shapes.blow_up,
        shapes.oscillator,
        shapes.ring,
        ridges.ridge,
    ]
}
