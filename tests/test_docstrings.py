"""Every exported name has a full docstring, whose example runs."""

import doctest
import inspect

import pytest

import mtsp_jax
import pmlf_jax
import psych_core

pytestmark = pytest.mark.usefixtures("cheap_reports")


def exported():
    """Returns each exported function and class, with `train` first, since the other examples open its run folder."""
    values = [mtsp_jax.train, pmlf_jax.Config]
    values += [getattr(package, name) for package in (mtsp_jax, psych_core) for name in package.__all__]
    values += [method for name, method in vars(mtsp_jax.Experiment).items() if not name.startswith("_")]
    return list(dict.fromkeys(filter(callable, values)))


@pytest.mark.parametrize("value", [*filter(inspect.isroutine, exported())], ids=lambda value: value.__name__)
def test_every_argument_is_described(value):
    arguments = set(inspect.signature(value).parameters) - {"self"}
    assert [name for name in arguments if f"\n    {name}: " not in inspect.getdoc(value)] == []


def test_every_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("my_ridge", "my_layer"):  # So that what the examples register is removed afterwards.
        monkeypatch.setitem(mtsp_jax.ESTIMATORS, name, None)
    for value in exported():
        example = doctest.DocTestParser().get_doctest(inspect.getdoc(value), {}, value.__qualname__, None, 0)
        assert example.examples, f"{value.__qualname__} has no example."
        failures = []
        doctest.DocTestRunner(verbose=False).run(example, out=failures.append)
        assert not failures, "".join(failures)
