"""The manual's picture of the rate of `simulate`, against the number of lattices and against their length."""

from matplotlib.figure import Figure

from tasep_torch.core.devices import choose_device

from .machine import threads
from .simulation import LONG, SHORT, Shape, our_speed

# These bound the time that one point takes.
MOST_HOPS = {"cpu": 2**29, "cuda": 2**36}
HOPS_AT_EACH_LENGTH = {"cpu": 2**24, "cuda": 2**31}

BATCHES = [2**power for power in range(22)]
LENGTHS = [3, 10, 30, 100, 300, 1000, 3000, 10_000]
FEWEST_PARTICLES = 20


def draw_throughput(path):
    device = choose_device(None)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    by_batch, by_length = figure.subplots(1, 2, sharey=True, subplot_kw={"xscale": "log", "yscale": "log"})
    with threads(1):
        _against_batch_size(by_batch, device)
        _against_length(by_length, device)
    figure.savefig(path, dpi=110)


def _against_batch_size(panel, device):
    for base in SHORT, LONG:
        shapes = [base._replace(lattices=lattices) for lattices in BATCHES]
        shapes = [shape for shape in shapes if shape.hops <= MOST_HOPS[device.type]]
        batches = [shape.lattices for shape in shapes]
        rates = [our_speed(shape, device).hops_per_s for shape in shapes]
        panel.plot(batches, rates, ".-", label=f"L = {base.length}, N = {base.particles}")
    panel.set(xlabel="lattices", ylabel="hops per second")
    panel.legend(frameon=False)


def _against_length(panel, device):
    for lattices, label in (1, "1 lattice"), (1024, "1,024 lattices"):
        rates = []
        for length in LENGTHS:
            particles = max(HOPS_AT_EACH_LENGTH[device.type] // (length * lattices), FEWEST_PARTICLES)
            rates.append(our_speed(Shape(length, particles, lattices), device).hops_per_s)
        panel.plot(LENGTHS, rates, ".-", label=label)
    panel.set(xlabel="length")
    panel.legend(frameon=False)
