"""Triton's interpreter runs a kernel without compiling it, so this compiles each for a real GPU."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


def test_every_kernel_compiles_for_an_h100_with_its_state_in_registers():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.kernels.compile_for_sm90"]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "0"}, text=True)
    reports = [json.loads(line) for line in output.splitlines()]

    # Only an entry point says which arguments not to specialise, and each has some.
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "tasep_torch").rglob("*.py"))
    entry_points = sum(source.count("do_not_specialize=") for source in sources)
    assert len({report["kernel"] for report in reports}) == entry_points >= 5
    for report in reports:
        assert report["spilt"] <= 64, report
        assert report["kinds"].get("STS", 0) < 40, report  # more means a change of layout inside a loop
