"""Imports run one way, as docs/code.md says."""

import ast
import re
from importlib.util import resolve_name
from typing import NamedTuple

from tests.support.paths import ROOT

FOUNDATIONS = {"core", "kernels"}
MAY_IMPORT = {
    "core": set(),
    "kernels": {"core"},
    "plots": {"core"},
    "mcmc": FOUNDATIONS,
    "lattice": FOUNDATIONS | {"plots"},
    "rates": FOUNDATIONS | {"plots", "lattice"},
    "species": FOUNDATIONS | {"plots"},
    "ode": FOUNDATIONS | {"plots", "mcmc"},
    "dynamic": FOUNDATIONS | {"plots", "mcmc", "ode", "species"},
    "tracks": FOUNDATIONS | {"plots", "species", "lattice"},
}
EDGE = {"cli", "exact", "loading", "__main__", "__init__"}  # may import anything


class Import(NamedTuple):
    importer: tuple[str, ...]  # as a path inside the package
    imported: tuple[str, ...]
    at_top_level: bool


def imports_within_the_package():
    for path in (ROOT / "tasep_torch").rglob("*.py"):
        importer = path.relative_to(ROOT).with_suffix("").parts
        package = ".".join(importer[:-1])
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if not isinstance(node, ast.ImportFrom):
                continue
            module = resolve_name("." * node.level + (node.module or ""), package).split(".")
            if module[0] == "tasep_torch":
                for alias in node.names:
                    yield Import(importer[1:], (*module[1:], alias.name), node in tree.body)


IMPORTS = [found for found in imports_within_the_package() if found.importer[0] not in EDGE]


def test_each_subpackage_imports_only_those_below_it():
    assert {found.importer[0] for found in IMPORTS} >= MAY_IMPORT.keys()
    for found in IMPORTS:
        own = found.importer[0]
        assert found.imported[0] in MAY_IMPORT[own] | {own}, found


def test_matplotlib_is_imported_only_to_plot():
    from_outside = [found for found in IMPORTS if found.imported[0] == "plots" and found.importer[0] != "plots"]
    assert not [found for found in from_outside if found.at_top_level]


def test_no_test_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        assert not [module for module in modules if ".test_" in module], path


def test_every_path_on_the_map_exists():
    paths = re.findall(r"`([\w/-]+/(?:[\w-]+\.\w+)?)`", (ROOT / "docs" / "code.md").read_text(encoding="utf-8"))
    assert paths
    assert not [path for path in paths if not (ROOT / "tasep_torch" / path).exists() and not (ROOT / path).exists()]
