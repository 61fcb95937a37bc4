"""One long job shows its progress on a terminal."""

import os
import pty
import re
import select
import subprocess
import sys
import termios

import pytest

from tests.support.paths import ROOT

_PATIENCE = 120  # seconds, which leaves time to compile


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("measure(tt.TASEP(3000, 0.2, 0.9, beta=0.2)", r"burning in, [\d,]+ rows"),
        ("measure(tt.TASEP(20, 0.8), precision=1e-7", r"measuring, [\d,]+ rows"),
        ("simulate(tt.TASEP(10**6, 0.5, 0.5), 10**6", r" [1-9]\d*/1000000"),
    ],
)
def test_one_lattice_shows_that_it_moves(call, shown):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    script = f"import tasep_torch as tt; tt.{call}, device='cpu')"
    process = subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stderr=terminal)
    try:
        text = ""
        while len(set(re.findall(shown, text))) < 2:
            assert select.select([screen], [], [], _PATIENCE)[0], text
            text += os.read(screen, 4096).decode(errors="replace")
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)
