"""What every registered estimator of both methods promises."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
from etils import epath

import mtsp_jax
import pmlf_jax
from mtsp_jax.api import METHOD as MTSP
from pmlf_jax.api import METHOD as PMLF
from psych_core.data.splits import Run
from psych_core.estimators.store import ModelStore
from psych_core.study.plan import Plan
from tests.support import PHQ8, interviews, manifest, mtsp_config, pmlf_config

FOR_A_SCALE = ("mean", "median", "ridge")
CASES = [("mtsp", name) for name in mtsp_jax.ESTIMATORS]
CASES += [("pmlf_scale" if name in FOR_A_SCALE else "pmlf", name) for name in pmlf_jax.ESTIMATORS]


@pytest.fixture(scope="module", autouse=True)
def separate_cache(tmp_path_factory):
    """Another worker may store the same texts' embeddings with other rounding, and these tests compare every bit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTSP_PMLF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def planned(method, config):
    return Plan(method.registry, config, lambda arm: method.complete(method.read(arm, None), arm))


def plans(method, config, table, changed_labels, folder):
    """Returns the plans of a table, and of the same with other labels on its test rows."""
    both = []
    for name, rows in {"true": table, "changed": table.mask(table.split == "test", changed_labels, axis=0)}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
        both.append(planned(method, config.replace({"data.path": folder / f"{name}.csv", "train.epochs": 2})))
    return method, *both


@pytest.fixture(scope="module")
def mtsp(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("mtsp"), interviews(30).assign(id=[f"p{row}" for row in range(30)])
    ratings = table[["id", *PHQ8.names]].copy()
    ratings[PHQ8.names] = (ratings[PHQ8.names] + np.random.default_rng(0).integers(-1, 2, (30, 8))).clip(0, 3)
    ratings.to_csv(folder / "ratings.csv", index=False)
    config = mtsp_config({"rater.ratings": folder / "ratings.csv", "variants": "rater"})
    return plans(MTSP, config, table, table.assign(**{name: 3 - table[name] for name in PHQ8.names}), folder)


@pytest.fixture(scope="module")
def pmlf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pmlf")
    table = pd.read_csv(manifest(folder, 20)).assign(description=lambda rows: "The face of somebody " + rows.label)
    changed = table.assign(label=table.label.map({"ill": "健康", "健康": "ill"}), description="Another face.")
    return plans(PMLF, pmlf_config(), table, changed, folder)


@pytest.fixture(scope="module")
def pmlf_scale(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pmlf_scale")
    table = pd.read_csv(manifest(folder, 20))
    table["total"] = table.id.str[1:].astype(int)
    return plans(PMLF, pmlf_config({"scale": "phq8"}), table, table.assign(total=24 - table.total), folder)


@functools.cache
def trained(registry_entry, plan, names, folder):
    """Fits the variants that share an estimator in one call, as an experiment does. Returns their models by name."""
    runs = [Run(name, plan.folds[0]) for name in names]
    fitted = registry_entry(plan.config).fit(plan.corpus, runs, ModelStore(epath.Path(folder / str(id(plan)))))
    return {
        run.variant: dataclasses.replace(model, labelled=model.labelled or plan.corpus.labelled(run.fold.train))
        for run, model in fitted
    }


@functools.cache
def predictor(registry_entry, plan):
    """Returns an estimator that has fitted nothing, and so knows only the model that it is given."""
    return registry_entry(plan.config)


@pytest.mark.parametrize(("study", "name"), CASES)
def test_an_estimator_ignores_test_labels_survives_storage_and_predicts_each_row_alone(
    study, name, request, tmp_path, tmp_path_factory
):
    method, plan, plan_with_other_labels = request.getfixturevalue(study)
    corpus, test_rows, estimators = plan.corpus, plan.folds[0].test, method.registry.estimators
    assert not np.array_equal(corpus.truth().truth, plan_with_other_labels.corpus.truth().truth, equal_nan=True)
    entry, variant = estimators[name], name.replace("*", "watch")
    group = tuple(other.replace("*", "watch") for kind, other in CASES if kind == study and estimators[other] is entry)
    fitted, under_other_labels = (
        trained(entry, labelled, group, tmp_path_factory.getbasetemp())[variant]
        for labelled in (plan, plan_with_other_labels)
    )

    def predict(model, rows):
        return predictor(entry, plan).predict(model, corpus, rows).prediction

    expected = predict(fitted, test_rows)
    assert np.isfinite(expected[:, -1]).all()
    np.testing.assert_array_equal(under_other_labels.held_out, fitted.held_out)
    np.testing.assert_array_equal(predict(under_other_labels, test_rows), expected)

    stored_name = Run(variant, plan.folds[0]).name
    ModelStore(epath.Path(tmp_path)).save_model(stored_name, fitted)
    np.testing.assert_allclose(predict(ModelStore(epath.Path(tmp_path)).model(stored_name), test_rows), expected)

    for place in (0, len(test_rows) - 1):
        np.testing.assert_allclose(predict(fitted, test_rows[[place]]), expected[[place]], atol=1e-4)
