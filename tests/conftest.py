import gc
import os

import hypothesis
import jaxtyping
import pytest

from tests import axes

jaxtyping.jaxtyped = axes.where_axes_are_named
jaxtyping.install_import_hook(["psych_core", "mtsp_jax", "pmlf_jax"], f"{axes.__name__}.checked")

gc.set_threshold(50_000)  # As the commands do.
os.environ["NUMBA_OPT"] = "0"  # librosa compiles its kernels on import, to check two short sounds.
os.environ["OMP_NUM_THREADS"] = "1"  # Each worker has one core.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # The programs are tiny, and compiling them is most of the time.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache for all workers and their subprocesses, so that a program is compiled once."""
    from psych_core.runtime.cache import keep_compiled_programs  # Not before the hook above.

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTSP_PMLF_CACHE", str(folder))
        keep_compiled_programs()
        yield folder


@pytest.fixture(scope="module")
def cheap_reports():
    """For a module that looks at no figure or interval. Drawing and resampling are half of a small run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("psych_core.report.page._svg", lambda figure: b"<svg/>")
        patch.setattr("psych_core.evaluation.bootstrap.RESAMPLES", 50)
        yield


@pytest.fixture
def server(tmp_path, monkeypatch):
    """With a cache of its own, since ports are used again."""
    from tests.servers import mock_server

    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path / "cache"))
    with mock_server() as mock:
        yield mock
