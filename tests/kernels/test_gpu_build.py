import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_for_an_h100_with_its_state_in_registers():
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_for_sm90.py")
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": str(script.parent.parent)}
    lines = subprocess.check_output([sys.executable, script], env=environment, text=True).splitlines()
    reports = [json.loads(line) for line in lines]
    assert {report["kernel"] for report in reports} == {"lanes", "rings", "_climb", "_sample"}
    for report in reports:
        assert report["spilt"] <= 64, report
        assert report["kinds"].get("STS", 0) < 40, report  # more means a change of layout inside a loop
