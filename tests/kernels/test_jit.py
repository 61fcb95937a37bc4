"""The cache of compiled kernels, in a small package of its own that has a copy of `jit`."""

import importlib
import shutil
import sys

import pytest

from tasep_torch.kernels.cpu import jit

PACKAGE = "package_with_a_kernel"
KERNEL = """
from ..kernels.cpu.jit import kernel
from ..kernels.common import tens
from .helpers import units

@kernel
def answer():
    return tens() + units()
"""
HELPER = """
from {package}.kernels.cpu.jit import inline

@inline
def {name}():
    return {value}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / PACKAGE
    (folder / "kernels" / "cpu").mkdir(parents=True)
    (folder / "job").mkdir()
    shutil.copy(jit.__file__, folder / "kernels" / "cpu")
    (folder / "job" / "main.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache would miss an edit within a second
    yield folder
    forget_package()


def forget_package():
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]


def run_afresh():
    """The kernel's answer, and whether it came from the cache."""
    forget_package()
    importlib.invalidate_caches()
    kernel = importlib.import_module(f"{PACKAGE}.job.main").answer
    return kernel(), bool(kernel.stats.cache_hits)


def test_the_cache_follows_an_edit_to_an_inlined_function(folder):
    def write(file, name, value):
        (folder / file).write_text(HELPER.format(package=PACKAGE, name=name, value=value))

    write("kernels/common.py", "tens", 10)
    write("job/helpers.py", "units", 1)
    assert run_afresh() == (11, False)
    write("unrelated.py", "other", 0)
    assert run_afresh() == (11, True)
    write("job/helpers.py", "units", 2)
    assert run_afresh() == (12, False)
    write("kernels/common.py", "tens", 20)
    assert run_afresh() == (22, False)
