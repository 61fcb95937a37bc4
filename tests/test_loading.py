"""A damaged file is refused, and a sound one loads."""

import numpy as np
import pandas as pd
import pytest
import torch

import tasep_torch as tt
from tests.support.folders import JOB
from tests.support.paths import VERSION_1
from tests.support.stored import assert_same_run
from tests.surveys import storage as survey


@pytest.mark.parametrize("name", survey.TARGETS)
def test_no_flip_or_cut_changes_what_is_loaded(tmp_path, name):
    outcomes = survey.damage(survey.target(name, tmp_path), 60, np.random.default_rng(0))
    # Version 1 has bytes that mean nothing, such as padding.
    assert set(outcomes) <= ({"refused", "unchanged"} if "version 1" in name else {"refused"})


def test_each_flip_in_the_headers_of_an_old_result_is_harmless_or_refused(tmp_path):
    target = survey.target("result, version 1", tmp_path)
    entry = target.content.rindex(b"PK\x01\x02", 0, target.content.rindex(b"data/0"))
    flips = [survey.flipped(target.content, bit) for bit in range(8 * entry, 8 * (entry + 46))]
    assert {survey.outcome(target, content) for content in flips} == {"refused", "unchanged"}


def test_results_load_whatever_torch_says_of_checksums(tmp_path):
    run = tt.simulate(**JOB)
    torch.serialization.set_crc32_options(False)
    try:
        run.save(tmp_path / "new.pt")
        torch.save(torch.load(VERSION_1 / "Run.pt"), tmp_path / "old.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_run(tt.load(tmp_path / "new.pt", device="cpu"), run)
    assert_same_run(tt.load(tmp_path / "old.pt"), tt.load(VERSION_1 / "Run.pt"))


def test_load_names_what_it_cannot_do(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.pt does not exist"):
        tt.load(tmp_path / "nothing.pt")
    with pytest.raises(ValueError, match="holds a Measurement; leave it out"):
        tt.load(VERSION_1 / "Measurement.pt", lattices=range(1))
    with pytest.raises(ValueError, match=r"within range\(6\)"):
        tt.load(VERSION_1 / "Run.pt", lattices=range(7))


def test_a_range_of_a_file_is_that_of_a_folder():
    of_file, of_folder = (tt.load(VERSION_1 / name, lattices=range(2, 5)) for name in ("Run.pt", "batch"))
    pd.testing.assert_frame_equal(of_file.to_frame(), of_folder.to_frame())
    assert torch.equal(of_file.diagram(2), of_folder.diagram(2))
