"""A workdir such as `gs://bucket/run`, on a fake that has files and no folders, as a bucket does."""

from typing import ClassVar

import fsspec
import pandas as pd
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

import mtsp_jax
from psych_core.estimators.store import ModelStore
from tests.support import interviews, mtsp_config

pytestmark = pytest.mark.usefixtures("cheap_reports")


class Bucket(MemoryFileSystem):
    protocol = "gs"
    store: ClassVar = {}
    pseudo_dirs: ClassVar = [""]

    @classmethod
    def _strip_protocol(cls, path):
        return fsspec.AbstractFileSystem._strip_protocol(path.removeprefix("gs://"))

    def mkdir(self, *_, **__):
        pass

    makedirs = mkdir


def test_a_run_in_a_bucket_resumes_reports_and_predicts(tmp_path, monkeypatch):
    real = backend.fsspec_backend._get_filesystem
    monkeypatch.setattr(
        backend.fsspec_backend, "_get_filesystem", lambda name: Bucket() if name == "gcs" else real(name)
    )
    monkeypatch.chdir(tmp_path)
    interviews().to_csv("t.csv", index=False)
    config, saved = mtsp_config({"data.path": "t.csv", "checkpoint_seconds": 0}), []
    local, save = mtsp_jax.train(config, "local"), ModelStore.save_checkpoint

    def dies_after_the_first(store, name, state, history):
        save(store, name, state, history)
        saved.append(len(history))
        if saved == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(ModelStore, "save_checkpoint", dies_after_the_first)
    with pytest.raises(KeyboardInterrupt):
        mtsp_jax.train(config, "gs://bucket/run")
    mtsp_jax.train(config, "gs://bucket/run")
    assert saved == [1, 2]
    before = dict(Bucket.store)
    remote = mtsp_jax.train(config, "gs://bucket/run")
    assert Bucket.store == before
    assert "bucket/run/report.html" in before
    pd.testing.assert_frame_equal(remote.predictions, local.predictions)
    pd.testing.assert_frame_equal(remote.predict("t.csv"), local.predict("t.csv"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["local", "t.csv"]
