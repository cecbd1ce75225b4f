"""Imports go one way: each folder of `psych_core` uses only the layers below it, and the methods stay apart."""

import ast
import itertools

import pytest

import mtsp_jax
import pmlf_jax
from psych_core.config.fields import dotted
from psych_core.config.roles import roles_of
from tests.support import ROOT

LAYERS = (
    {"errors"},
    {"config", "runtime"},
    {"files", "media", "nn"},
    {"data"},
    {"encoders", "llm"},
    {"training", "speech", "measures"},
    {"estimators"},
    {"evaluation"},
    {"runs"},
    {"report"},
    {"study"},
)
PACKAGES = ("psych_core", "mtsp_jax", "pmlf_jax", "launch", "benchmarks", "configs")


def nodes_under(folder):
    for file in sorted((ROOT / folder).rglob("*.py")):
        yield from ((file.relative_to(ROOT), node) for node in ast.walk(ast.parse(file.read_text())))


def imports_under(folder):
    """Yields each file with the dotted parts of every name that it imports, inside functions too."""
    for file, node in nodes_under(folder):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import."
            yield from ((file, [*node.module.split("."), alias.name]) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((file, alias.name.split(".")) for alias in node.names)


def test_every_folder_of_the_core_has_a_layer():
    folders = {file.relative_to(ROOT).parts[1].removesuffix(".py") for file in ROOT.glob("psych_core/**/*.py")}
    assert folders - {"__init__"} == set(itertools.chain(*LAYERS))


def test_a_folder_of_the_core_imports_only_from_lower_layers():
    height = {folder: number for number, layer in enumerate(LAYERS) for folder in layer}
    upward = []
    for file, (package, *parts) in imports_under("psych_core"):
        folder = file.parts[1].removesuffix(".py")
        if package != "psych_core" or folder == "__init__" or parts[0] in (folder, "__version__"):
            continue
        if height[parts[0]] >= height[folder]:
            upward.append(f"{file} imports {parts[0]}")
    assert upward == []


@pytest.mark.parametrize("package", ["psych_core", "mtsp_jax", "pmlf_jax"])
def test_the_methods_are_apart_and_nothing_imports_the_commands(package):
    forbidden = set(PACKAGES) - {package, "psych_core"}
    assert [(file, parts) for file, parts in imports_under(package) if parts[0] in forbidden] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_no_file_imports_a_private_name(package):
    ours = [(file, parts[-1]) for file, parts in imports_under(package) if parts[0] in PACKAGES]
    assert [(file, name) for file, name in ours if name.startswith("_") and not name.endswith("__")] == []


@pytest.mark.parametrize("package", [*PACKAGES, "tests"])
def test_no_variable_is_called_own(package):
    names = [(file, getattr(node, "id", None) or getattr(node, "arg", None)) for file, node in nodes_under(package)]
    assert {str(file) for file, name in names if name == "own"} == set()


@pytest.mark.parametrize("package", [mtsp_jax, pmlf_jax])
def test_every_config_field_declares_its_role(package):
    assert set(roles_of(package.Config)) == set(dotted(package.Config()))
