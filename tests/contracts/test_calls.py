"""What every call and every result has in common."""

import copy
import dataclasses
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tests.support.odes import DECAY, TIMES, decay
from tests.support.paths import ROOT
from tests.support.tracks import TRACKS

MODEL = tt.TASEP(20, 0.8, [0.9, 0.6])
OPTIONS = {"seed": 2**63, "device": "cpu"}
TRIALS = [21, 22, 35, 20, 38, 33, 23, 22, 36, 31] * 5
RATE = LogNormal(0, 1)
GROWTH = Normal(0, 1)
COUNTED = tt.Counts()
CALLS = {
    "simulate": lambda: tt.simulate(MODEL, 30, 4000, **OPTIONS),
    "evolve": lambda: tt.evolve(MODEL, [0, 10, 50], initial_density=0.3, lattices=100, **OPTIONS),
    "measure": lambda: tt.measure(tt.Ring(20, 8, [0.9, 0.6], species=[0, 1] * 4), precision=0.01, **OPTIONS),
    "fit_rates": lambda: tt.fit_rates(
        {"a": [20, 45, 18, 25], "b": [9, 4, 0]}, mean_density=0.05, labels={"a": "ABAA", "b": "BAC"}, **OPTIONS
    ),
    "fit_em": lambda: tt.fit_em(TRIALS, 20, 2, **OPTIONS),
    "fit_gibbs": lambda: tt.fit_gibbs(TRIALS, 20, 2, **OPTIONS),
    "identify": lambda: tt.identify(TRIALS, 20, **OPTIONS),
    "identify_tracks": lambda: tt.identify_tracks(TRACKS, **OPTIONS),
    "fit_ode": lambda: tt.fit_ode(decay, TIMES, DECAY, prior=RATE, **OPTIONS),
    "fit_ode_mixture": lambda: tt.fit_ode_mixture(
        tt.constant_growth,
        [0, 1, 2, 3],
        [[900, 100], [700, 300], [400, 600], [200, 800]],
        components=COUNTED,
        prior=GROWTH,
        **OPTIONS,
    ),
}
each_call = pytest.mark.parametrize("name", CALLS)


def table_of(name):
    return CALLS[name]().to_frame()


@each_call
def test_a_result_prints_plots_tabulates_and_survives_a_file(name, tmp_path, capsys):
    result = CALLS[name]()
    assert capsys.readouterr() == ("", "")
    result.save(tmp_path / "result.pt")
    loaded = tt.load(tmp_path / "result.pt", device="cpu")
    assert repr(loaded) == repr(result)
    assert "\n" in repr(result)
    assert isinstance(loaded.plot(), Figure)
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
    copied = copy.copy(result)  # an ODE fit works out its paths' nodes only when it is saved or copied
    for field in dataclasses.fields(result):
        if isinstance(value := getattr(copied, field.name), torch.Tensor):
            torch.testing.assert_close(getattr(loaded, field.name), value, rtol=0, atol=0, equal_nan=True)
    with pytest.raises(FileExistsError):
        result.save(tmp_path / "result.pt")


def test_a_loaded_fit_forecasts_once_it_is_given_its_ode(tmp_path):
    fit = CALLS["fit_ode"]()
    fit.save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt", device="cpu")
    with pytest.raises(ValueError, match="pass the ODE as f"):
        loaded.paths([9])
    assert torch.equal(loaded.paths([9], f=decay).mean, fit.paths([9]).mean)


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    torch.save(Trap(), tmp_path / "a")
    (tmp_path / "b").write_bytes(pickle.dumps(Trap(), 2))
    (tmp_path / "c").write_text("id,x\n")
    torch.save({"format": "tasep_torch result", "version": 99}, tmp_path / "d")
    for name in "abcd":
        with pytest.raises(ValueError, match=r"not a (saved )?result"):
            tt.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@each_call
def test_global_state_is_neither_used_nor_changed(name):
    expected = table_of(name)
    state = torch.get_rng_state()
    threads = torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    try:
        # On a GPU, a tensor made on the default device would be on the wrong one.
        with torch.no_grad(), torch.device("meta"):
            result = CALLS[name]()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    pd.testing.assert_frame_equal(result.to_frame(), expected)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_calls_work_from_threads():
    with ThreadPoolExecutor(4) as pool:
        for name, table in zip([*CALLS] * 2, pool.map(table_of, [*CALLS] * 2), strict=True):
            pd.testing.assert_frame_equal(table, table_of(name))


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch's autograd cannot fork once it has started GPU threads")
def test_calls_work_in_a_forked_worker(set_threads):
    set_threads(2)
    expected = [table_of(name) for name in CALLS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for table, wanted in zip(pool.map_async(table_of, CALLS).get(40), expected, strict=True):
            pd.testing.assert_series_equal(
                table.mean(numeric_only=True), wanted.mean(numeric_only=True), rtol=0.02, atol=0.02
            )


@pytest.mark.parametrize(
    "call",
    [
        "tt.simulate(tt.TASEP(size, 0.8, 0.5), size, 64, device='cpu')",
        "tt.simulate(tt.TASEP(size, 0.8, 0.5), size, device='cpu')",
        "tt.measure(tt.TASEP(size, 0.2, beta=0.2, hop=0.9), precision=0.1, device='cpu')",
        "tt.fit_gibbs([20, 30] * size, 20, 5, sweeps=size, device='cpu')",
    ],
)
def test_ctrl_c_is_prompt(call):
    # A shell's background job ignores Ctrl-C, and its children inherit that.
    as_on_a_terminal = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{as_on_a_terminal}\nimport tasep_torch as tt\nfor size in 9, 200_000:\n    {call}\n    print(flush=True)"
    process = subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        process.stdout.readline()
        time.sleep(1)
        os.kill(process.pid, signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=10)[1]
    finally:
        process.kill()
