"""The manual's code runs, its quoted messages are real, and its reference is complete."""

import ast
import doctest
import inspect
import pkgutil
import re
from functools import cached_property

import pytest
import torch

import tasep_torch as tt
from tasep_torch.core.results import Result
from tests.support.paths import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SOURCES = sorted((ROOT / "tasep_torch").rglob("*.py"))


def read(path):
    return path.read_text(encoding="utf-8")


def strings_in(path):
    """Each string of a source file, with its line. An f-string gives its fixed parts."""
    for node in ast.walk(ast.parse(read(path))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = read(page)
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec("\n".join(blocks), {})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.+?)\)", read(ROOT / "README.md"), re.MULTILINE)
    assert {*listed, "index.md"} == {page.name for page in DOCS.glob("*.md")}


def test_quoted_messages_are_the_packages_own():
    package_text = "\n".join(text for path in SOURCES for _, text in strings_in(path))
    quotes = re.findall(r"^> (.+)", read(DOCS / "troubleshooting.md"), re.MULTILINE)
    assert quotes
    fixed_parts = [part.strip(" .") for quote in quotes for part in quote.split("…")]
    assert [part for part in fixed_parts if part not in package_text] == []


def docstring_examples():
    """They are found in the source, so that none is missed, whatever its docstring belongs to."""
    parser = doctest.DocTestParser()
    for path in SOURCES:
        for line, text in strings_in(path):
            if ">>> " in text:
                name = f"{path.relative_to(ROOT).as_posix()}:{line}"
                yield parser.get_doctest(text, {"tt": tt, "torch": torch}, name, str(path), line - 1)


@pytest.mark.parametrize("example", list(docstring_examples()), ids=lambda example: example.name)
def test_docstring_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0


def exact_names():
    """The functions that `tt.exact` defines, and its constants."""
    for name, value in vars(tt.exact).items():
        is_own_function = inspect.isfunction(value) and value.__module__ == tt.exact.__name__
        if not name.startswith("_") and (is_own_function or name.isupper()):
            yield name


def reference_entries():
    """Each name that the reference gives to autodoc, with the text of its options."""
    text = "\n".join(read(page) for page in sorted(DOCS.glob("reference/*.rst")))
    return dict(re.findall(r"^\.\. auto\w+:: tasep_torch\.([\w.]+).*\n((?: +:.*\n)*)", text, re.MULTILINE))


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(?:tt\.)?(\w+)`", read(DOCS / "api.md")))
    assert {*tt.__all__, *exact_names()} - listed == set()


def test_the_reference_has_every_public_name():
    """It takes `tt.exact` whole, so a name that is added there needs no entry."""
    assert set(tt.__all__) - set(reference_entries()) == set()


def described_in(section, docstring):
    """The names that one section of a Google-style docstring describes."""
    found = re.search(rf"^{section}:\n((?: +.*\n?|\n)+)", inspect.cleandoc(docstring or ""), re.MULTILINE)
    if found is None:
        return set()
    return set(re.findall(r"^    \*{0,2}(\w+):", found[1], re.MULTILINE))


def is_result(value):
    return inspect.isclass(value) and issubclass(value, Result | tt.SamplerReport | tuple)


def shown_members(cls, options):
    """The names of the methods and properties that the reference shows for a class."""
    if ":members:" not in options:
        return []
    if listed := re.search(r":members: (.+)", options):
        return listed[1].split(", ")
    names = []
    for name, member in inspect.getmembers(cls):
        is_own_method = inspect.isfunction(member) and member.__module__.startswith("tasep_torch")
        is_property = isinstance(member, property | cached_property)
        if (is_own_method or is_property) and not name.startswith("_"):
            names.append(name)
    return names


def shown_objects():
    """Everything in the reference that has a docstring of its own, by name."""
    shown = {name: getattr(tt.exact, name) for name in exact_names() if not name.isupper()}
    for name, options in reference_entries().items():
        value = pkgutil.resolve_name(f"tasep_torch.{name}")
        shown[name] = value
        if inspect.isclass(value):
            shown |= {f"{name}.{member}": getattr(value, member) for member in shown_members(value, options)}
    return shown


def test_everything_in_the_reference_has_a_docstring():
    assert [name for name, value in shown_objects().items() if not inspect.getdoc(value)] == []


def test_every_argument_is_documented():
    mismatches = {}
    for name, value in shown_objects().items():
        is_made_by_the_package = is_result(value) or value in (tt.ConvergenceError, tt.FitWarning)
        if callable(value) and not is_made_by_the_package:
            arguments = set(inspect.signature(value).parameters) - {"self"}
            described = described_in("Args", inspect.getdoc(value))
            if arguments != described:
                mismatches[name] = arguments ^ described
    assert mismatches == {}


def test_every_field_of_a_result_is_documented():
    lacking = []
    for name, result in shown_objects().items():
        if is_result(result):
            described = {field for owner in result.__mro__ for field in described_in("Attributes", owner.__doc__)}
            described |= {f"{field}_error" for field in described}  # one sentence of `Measurement` covers these
            public_fields = [field for field in inspect.signature(result).parameters if not field.startswith("_")]
            lacking += [f"{name}.{field}" for field in public_fields if field not in described]
    assert lacking == []
