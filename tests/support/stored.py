"""What the tests of stored files share."""

import hashlib
import json

import torch

from tests.support.paths import VERSION_1

DIGESTS = json.loads((VERSION_1 / "digests.json").read_text())


def contents(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


def assert_same_run(run, fresh):
    for name in "trials", "species", "entry_time", "exit_time":
        torch.testing.assert_close(getattr(run, name), getattr(fresh, name), rtol=0, atol=0)
