"""Files are written whole, and never in place of another."""

import errno
import os

import pytest

import tasep_torch as tt
from tasep_torch.core.files import new_file


@pytest.mark.parametrize("links", [True, False], ids=["links", "no links"])
def test_a_file_never_replaces_one_that_appeared_meanwhile(tmp_path, monkeypatch, links):
    def unsupported(*arguments):
        raise PermissionError(errno.EPERM, "no links here")

    def race(path):
        with new_file(path) as file:
            file.write(b"ours")
            (tmp_path / "taken").write_text("theirs")

    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    with pytest.raises(FileExistsError, match="taken exists; remove it"):
        race(tmp_path / "taken")
    race(tmp_path / "free")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken": "theirs", "free": "ours"}


def test_a_result_may_have_the_longest_name(tmp_path):
    tt.simulate(tt.TASEP(3, 0.5), 2).save(tmp_path / ("n" * 255))
    assert len(tt.load(tmp_path / ("n" * 255))) == 1
