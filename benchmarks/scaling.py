"""Start-up, growth with size, and each kernel's distance from its limit."""

import subprocess
import sys

import numpy as np
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.cli.bench.timing import peak_memory, time_once
from tasep_torch.core.devices import CPU, choose_device, empty
from tasep_torch.kernels.cpu.jit import kernel
from tasep_torch.kernels.cpu.simd import arange, bitcast, cast, first_lane, repeat
from tasep_torch.kernels.cpu.streams import next_word, open_stream
from tasep_torch.lattice.last_passage.cpu.waits import LANES
from tasep_torch.lattice.last_passage.waits import to_wait

from .harness import Row, threads, timed
from .simulation import our_rate, traffic


def note(job, figure):
    return f"| {job} | {figure} | | | | |"


def start_up():
    def seconds_after_torch(code):
        script = f"import time, torch\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
        return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))

    yield note("`import tasep_torch`, after torch", f"{seconds_after_torch('import tasep_torch'):.3f} s")
    first = seconds_after_torch("import tasep_torch as tt; tt.simulate(tt.TASEP(37, 0.8, 0.5), 10, device='cpu')")
    yield note("the same, and a first `simulate` from the cache", f"{first:.2f} s")
    yield note(
        "`tasep-torch --help`",
        f"{timed(lambda: subprocess.check_output([sys.executable, '-m', 'tasep_torch', '--help']))[0]:.2f} s",
    )
    model, trials = tt.TASEP(20, 0.8, [0.9, 0.6]), traffic(20, 100, 1, "cpu").trials
    for name, call in ("simulate", lambda: tt.simulate(model, 100)), ("fit_em", lambda: tt.fit_em(trials, 20, 2)):
        yield note(f"a repeated `{name}` of 100 particles", f"{1e3 * timed(call, 200)[0]:.2f} ms")


def competition(times, series):
    random, system = np.random.default_rng(0), tt.competitive_lotka_volterra(3)
    clock, starts = np.linspace(0, 20, times), np.tile([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]], (series // 3, 1))
    data = tt.solve_ode(
        system, clock, starts, [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5], device="cpu"
    ).numpy()
    prior, noisy = (
        LogNormal(torch.tensor([0.0] * 3 + [1.0] * 3 + [-0.5] * 6), 1),
        data + random.normal(0, 0.1, data.shape),
    )
    return lambda: tt.fit_ode(system, clock, noisy, prior=prior, sigma=0.1, seed=0, device="cpu")


def clusters(items, times):
    clock, options = (
        np.linspace(0, 10, times).repeat(items // times),
        {"components": tt.Gaussians(2), "seed": 0, "device": "cpu"},
    )
    data = tt.draw_ode_mixture(
        tt.constant_growth, clock, [0, -2], [0.4], parameters={"mean": [0, 3], "sd": [1, 1]}, sigma=0.1, **options
    ).data
    return lambda: tt.fit_ode_mixture(tt.constant_growth, clock, data, prior=Normal(0, 1), **options)


def fitted(fit, particles, **options):
    trials = traffic(20, particles, 1, "cpu").trials
    return lambda: fit(trials, 20, **options, seed=0, device="cpu")


def ten_times_the_size():
    for name, make in {
        "simulate, 20,000 lattices": lambda size: lambda: traffic(20, 100, 20_000 * size, "cpu"),
        "EM, a million particles": lambda size: fitted(tt.fit_em, 10**6 * size, species=2),
        "Gibbs, 10,000 particles": lambda size: fitted(tt.fit_gibbs, 10**4 * size, species=2, sweeps=100),
        "identify, a million particles": lambda size: fitted(tt.identify, 10**6 * size),
        "fit_ode, 41 times": lambda size: competition(41 * size, 3),
        "fit_ode, 3 series": lambda size: competition(41, 3 * size),
        "fit_ode_mixture, 100,000 items at 20 times": lambda size: clusters(10**5 * size, 20),
        "fit_ode_mixture, 10,000 items at their own times": lambda size: clusters(10**4 * size, 10**4 * size),
    }.items():
        figures = []
        if "fit_ode" not in name:
            make(1)()
        for size in 1, 10:
            call = make(size)
            with threads(1):
                peak = peak_memory(lambda call=call: time_once(call), CPU)
            figures.append(f"{peak.answer.seconds:.3g} s, {peak.bytes / 2**20:.0f} MiB")
        yield note(f"{name}, and ten times that", "; ".join(figures))


@kernel
def _draw_only(count, as_waits):
    lanes = arange(LANES, np.int32)
    stream, total = open_stream(np.uint64(0), lanes, lanes, lanes, 0), repeat(lanes, 1)
    for _ in range(count):
        word, stream = next_word(stream)
        total[0] += to_wait(word, cast(lanes, np.float32) - 40, 1, np.int32) if as_waits else bitcast(word, np.int32)
    return first_lane(total[0])


def limits():
    with threads(1):
        words, waits = (2**22 * LANES / timed(lambda flag=flag: _draw_only(2**22, flag))[0] for flag in (False, True))
        fill = 2**27 / timed(lambda: empty([2**27], torch.int8, CPU).fill_(1))[0]
        short, long = our_rate(20, 100, 50_000, "cpu")[0], our_rate(1000, 2000, 512, "cpu")[0]
    yield Row("simulate, L = 1000", "hops/s", long, "random words alone", words)
    yield Row("simulate, L = 1000", "hops/s", long, "waits alone", waits)
    yield Row("simulate, L = 20", "B/s", short / 20 * 16, "filling fresh memory", fill)


def plot(path):
    from matplotlib.figure import Figure

    device, figure = choose_device(None), Figure(figsize=(10, 3.8), layout="constrained")
    budget = 2**34 if device.type == "cuda" else 2**27
    by_batch, by_length = figure.subplots(1, 2, sharey=True, subplot_kw={"xscale": "log", "yscale": "log"})
    with threads(1):
        for length, particles in (20, 100), (1000, 2000):
            batches = [2**power for power in range(22) if 2**power * length * particles <= 4 * budget]
            by_batch.plot(
                batches,
                [our_rate(length, particles, n, device)[0] for n in batches],
                ".-",
                label=f"L = {length}, N = {particles}",
            )
        for lattices in 1, 1024:
            lengths = [3, 10, 30, 100, 300, 1000, 3000, 10_000]
            rates = [
                our_rate(length, max(budget // 8 // length // lattices, 20), lattices, device)[0] for length in lengths
            ]
            by_length.plot(lengths, rates, ".-", label=f"{lattices:,} lattices" if lattices > 1 else "1 lattice")
    by_batch.set(xlabel="lattices", ylabel="hops per second")
    by_length.set(xlabel="length")
    for panel in by_batch, by_length:
        panel.legend(frameon=False)
    figure.savefig(path, dpi=110)
