import numpy as np
import pytest

import mtsp_jax
import pmlf_jax
from psych_core.training.trainer import Trainer
from tests.support import held_out, manifest, mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")


@pytest.mark.parametrize(
    ("variant", "changes"),
    [
        ("full", {"train.learning_rate": 0.03, "train.weight_decay": 9.0, "loss.prior_weight": 30.0}),
        ("evidence", {"evidence.learning_rate": 0.3}),
        ("pmlf", {"train.learning_rate": 0.01, "pretrain.learning_rate": 0.03, "loss.contrastive_weight": 0.0}),
    ],
)
def test_arms_that_differ_in_rates_and_weights_are_one_cohort_and_as_if_alone(variant, changes, tmp_path, monkeypatch):
    package, config = mtsp_jax, mtsp_config({"variants": variant})
    if variant == "pmlf":
        package, config, variant = pmlf_jax, pmlf_config({"data.path": manifest(tmp_path)}), "full"
    cohorts, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda trainer, runs, *rest: cohorts.append(len(runs)) or fit(trainer, runs, *rest)
    )
    sweep = tuple(f"{field}={value}" for field, value in changes.items())
    swept = package.train(config.replace({"sweep": sweep}), tmp_path / "swept")
    assert cohorts == [len(sweep)] * (2 if package is pmlf_jax else 1)
    arms = [held_out(swept, f"{variant}[{arm}]") for arm in sweep]
    for index, (field, value) in enumerate(changes.items()):
        alone = held_out(package.train(config.replace({field: value}), tmp_path / field), variant)
        assert [np.allclose(arm, alone, atol=1e-5) for arm in arms] == [place == index for place in range(len(arms))]
