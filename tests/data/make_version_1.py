"""Write the files in `version-1`. Run it with the package of commit 1df5908: python make_version_1.py FOLDER

They stand for what users have stored, so they are never written again with newer code. `digests.json` holds a digest
of each result's tensors, taken before it was saved.
"""

import dataclasses
import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.cli import main

TRIALS = [21, 22, 35, 20, 38, 33, 23, 22, 36, 31] * 5
OPTIONS = {"seed": 2**63 + 5, "device": "cpu"}


def runs():
    """The arguments of each run, and its chunk."""
    lane = tt.TASEP(20, 0.8, [0.9, 0.6])
    batch = tt.TASEP([20, 40, 7], [0.8, 0.1, 3], [0.9, 0.6], update="continuous")
    ring = tt.Ring(30, [5, 12, 9], [0.9, 0.6])
    step = tt.Step(12, [0.9, 0.6], particle_size=2)
    return {
        "lane": ({"model": lane, "particles": 12, "lattices": 10}, 4),
        "batch": ({"model": batch, "particles": 8, "lattices": (2, 3)}, 4),
        "ring": ({"model": ring, "hops": 15, "lattices": (2, 3)}, 3),
        "step": ({"model": step, "particles": 6, "lattices": 5}, 3),
        "unfinished": ({"model": lane, "particles": 5, "lattices": 12}, 3),
    }


def decay(t, x, theta):
    return -theta * x


def tracks():
    time = np.arange(20)
    speeds = [(10, 25)[vehicle % 2] * (1 + vehicle / 2000) for vehicle in range(30)]
    rows = [pd.DataFrame({"id": f"car{n}", "t": 60 * n + time, "pos": speed * time}) for n, speed in enumerate(speeds)]
    return pd.concat(rows)


def thinned(fit):
    """With few draws and paths, to keep the file small."""
    return dataclasses.replace(
        fit,
        theta=fit.theta[:64, :4],
        initial=fit.initial[:64, :4],
        sigma=fit.sigma[:64, :4],
        _paths=fit._paths[..., :16],
        _paths_theta=fit._paths_theta[..., :16],
        _paths_sigma=fit._paths_sigma[..., :16],
    )


def results(folder):
    times = np.linspace(0, 4, 9)
    decayed = 2 * np.exp(-0.7 * times) + 0.05 * np.cos(9 * times)
    counts = [[900, 100], [700, 300], [400, 600], [200, 800]]
    mixture = {"components": tt.Counts(), "prior": Normal(0, 1)}
    em = tt.fit_em(TRIALS, 20, 2, **OPTIONS)
    return {
        "Run": tt.simulate(**runs()["batch"][0], **OPTIONS),
        "Run-part": tt.load(folder / "ring", lattices=range(2, 5), device="cpu"),
        "Measurement": tt.measure(tt.TASEP(10, [0.2, 0.8], [0.9, 0.6]), precision=0.02, **OPTIONS),
        "Labelling": em.classify(TRIALS[:7], 20),
        "EMFit": em,
        "GibbsFit": tt.fit_gibbs(TRIALS, 20, 2, sweeps=40, **OPTIONS),
        "Identification": tt.identify(TRIALS, 20, **OPTIONS),
        "TrackLabels": tt.identify_tracks(tracks(), **OPTIONS),
        "ODEFit": thinned(tt.fit_ode(decay, times, decayed, prior=LogNormal(0, 1), **OPTIONS)),
        "ODEMixtureFit": thinned(tt.fit_ode_mixture(tt.constant_growth, [0, 1, 2, 3], counts, **mixture, **OPTIONS)),
    }


def digest(tensor):
    described = f"{tensor.dtype} {list(tensor.shape)}".encode()
    return hashlib.sha256(described + tensor.numpy().tobytes()).hexdigest()[:16]


def write(folder):
    for name, (arguments, chunk) in runs().items():
        tt.simulate_to(folder / name, **arguments, chunk=chunk, **OPTIONS)
    (folder / "unfinished/lattices-0000000003.parquet").unlink()
    (folder / "unfinished/lattices-0000000009.parquet").unlink()

    digests = {}
    for name, result in results(folder).items():
        digests[name] = {field: digest(value) for field, value in vars(result).items() if torch.is_tensor(value)}
        result.save(folder / f"{name}.pt")
    (folder / "digests.json").write_text(json.dumps(digests, indent=1) + "\n")

    main(["bench", "--only", "small", "--out", str(folder / "bench.json")])
    bench = json.loads((folder / "bench.json").read_text())
    bench["machine"]["system"] = "Linux"
    (folder / "bench.json").write_text(json.dumps(bench, indent=1))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
