"""The variants `stacked` and `measures`, tables of features, and the verb `measure`."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import soundfile
from sklearn.metrics import roc_auc_score

import mtsp_jax
import pmlf_jax
from benchmarks import planted
from mtsp_jax.data.prepared import read_corpus as read_interviews
from pmlf_jax.data.sources import read_corpus
from psych_core import InputError, load_config
from psych_core.data.splits import Fold, Run
from psych_core.estimators import ridge
from psych_core.estimators.fitted import as_record
from psych_core.estimators.sources import Features
from psych_core.estimators.stacked import Stacked, StackedModel
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.files.numbers import numbers_in
from tests.support import PHQ8, held_out, interviews, manifest, mtsp_config, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")


def wide_table(people=80, seed=0):
    random = np.random.default_rng(seed)
    is_ill = random.permutation(people) % 2
    table = pd.DataFrame(random.normal(size=(people, 5)), columns=["F0_sma[1]", "jitter", "shimmer", "hnr", "alpha"])
    table["jitter"] += 2 * is_ill
    return table.assign(id=[f"p{number}" for number in range(people)], label=np.where(is_ill, "ill", "healthy"))


def of_table(table, folder, changes=None, **options):
    table.to_csv(folder / "features.csv", index=False, **options)
    return pmlf_config(
        {"data.path": folder / "features.csv", "data.feature_columns": "*", "folds": 3} | (changes or {})
    )


def test_a_pattern_never_takes_an_id_a_label_a_time_or_a_covariate(tmp_path):
    table = wide_table()
    features, noise = list(table)[:5], np.random.default_rng(1).integers(20, 70, 80)
    leaks = dict.fromkeys(("Age", "subject_id", "frameTime", "PHQ9_total", "Sleep", "MADRS", "income"), noise)
    leaks |= {"code": 3 * (table.label == "ill"), "Unnamed: 0": range(80), "n": range(80), "remark": "fine"}
    table["hnr"] = table.hnr.astype(object).mask(table.index == 3, "--undefined--").mask(table.index == 4, "")
    config = of_table(table.assign(**leaks), tmp_path, {"data.covariate_columns": "income"}, sep=";", decimal=",")
    corpus = read_corpus(config)
    assert list(corpus.table) == features
    np.testing.assert_allclose(corpus.table, table[features].apply(pd.to_numeric, errors="coerce"))
    assert list(read_corpus(config.replace({"data.feature_columns": "f0_sma[*,Age"})).table) == ["F0_sma[1]", "Age"]
    with pytest.raises(InputError, match="label is an id, a label or a file"):
        read_corpus(config.replace({"data.feature_columns": "jitter,label"}))
    with pytest.raises(InputError, match="row 7: column alpha does not hold a number"):
        read_corpus(of_table(table.assign(alpha=table.alpha.astype(object).mask(table.index == 5, "high")), tmp_path))


def test_a_table_is_a_corpus_whose_report_names_what_differs(tmp_path):
    table = wide_table()
    table.loc[::7, "shimmer"] = np.nan
    experiment = pmlf_jax.train(of_table(table, tmp_path, {"variants": "full,stacked"}), tmp_path / "run")
    assert experiment.variants == ["stacked"]
    assert experiment.metrics["stacked"]["test"]["macro_f1"]["mean"] > 0.75
    first_screen = (experiment.path / "report.html").read_text().partition("<details")[0]
    assert "Beyond chance, jitter is higher in ill than in healthy." in first_screen
    export, new = pmlf_jax.load(experiment.export(tmp_path / "export")), wide_table(seed=1).drop(columns="label")
    scores = export.predict(new[list(new)[::-1]].assign(another=1.0))
    assert roc_auc_score(wide_table(seed=1).label == "ill", scores.ill) > 0.85
    pd.testing.assert_series_equal(scores.ill, experiment.predict(new).ill)
    with pytest.raises(InputError, match="no column named jitter"):
        export.predict(new.drop(columns="jitter"))


class Given(Stacked):
    def __init__(self, **values):
        super().__init__()
        self._values = values

    def embed(self, corpus):
        return {name: Features(values) for name, values in self._values.items()}


def test_a_source_of_noise_costs_little_and_random_labels_give_chance(tmp_path):
    corpus, rows = read_corpus(of_table(wide_table(550), tmp_path)), np.arange(550)
    run, truth = Run("stacked", Fold(0, 0, rows[:120], rows[120:150], rows[150:])), corpus.labels[:, 0]

    def auc(**sources):
        ((_, fitted),) = Given(**sources).fit(corpus, [run], None)
        return roc_auc_score(truth[150:], fitted.held_out[30:, 0])

    figures = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        signal, noise = random.normal(0.4 * truth[:, None], size=(550, 10)), random.normal(size=(550, 3_000))
        figures.append((auc(signal=signal), auc(signal=signal, noise=noise), auc(noise=noise)))
    alone, with_noise, of_noise = np.mean(figures, 0)
    assert alone > 0.75
    assert alone - with_noise < 0.02
    assert of_noise == pytest.approx(0.5, abs=0.03)


def test_a_huge_corpus_is_fitted_without_the_inner_products_of_its_rows(monkeypatch):
    random = np.random.default_rng(0)
    features = scipy.sparse.csr_matrix(random.normal(size=(300, 10)) @ random.normal(size=(10, 400)))
    arguments = features, features[:, :2].toarray() + random.normal(size=(300, 2)), np.arange(300), np.ones(2)
    exact = ridge.ridge_by_person(*arguments)
    for name, value in {"MOST_EXACT_ROWS": 100, "_DIRECTIONS": 20, "KernelRidge": type("Unused", (), {})}.items():
        monkeypatch.setattr(ridge, name, value)
    reduced = ridge.ridge_by_person(*arguments)
    np.testing.assert_allclose(features @ reduced.weights, features @ exact.weights, atol=1e-3)


def test_a_missing_source_costs_a_warning_or_the_score(tmp_path):
    table = pd.read_csv(manifest(tmp_path, 40))
    for name in table.face:
        pd.read_csv(tmp_path / name).apply(lambda column: column - column.mean()).to_csv(tmp_path / name, index=False)
    table["grip"] = np.random.default_rng(0).normal(size=len(table))
    table.assign(audio=table.audio.mask(table.id == "p0")).to_csv(tmp_path / "manifest.csv", index=False)
    fields = {"data.path": tmp_path / "manifest.csv", "variants": "stacked,measures", "data.feature_columns": "grip"}
    experiment = pmlf_jax.train(pmlf_config(fields), tmp_path / "run")
    sources = pd.read_csv(experiment.path / "tables/sources.csv").set_index("source")
    assert {"features from the table", "words and word pairs", "named measures"} < set(sources.index)
    assert sources.AUC["MFCCs or other voice features"] == 1
    scores = experiment.predict(tmp_path / "manifest.csv", evidence=True).set_index("id")
    assert scores.attrs["variant"] == "stacked"
    assert (scores.label[1:] == table.groupby("id").label.first()[scores.index[1:]]).all()
    assert scores.effect_audio[1:].mean() > 0.3 > scores.effect_face.abs().max()
    assert pd.isna(scores.ill["p0"])
    assert "lacks the sources that the model relies on" in scores.warning["p0"]
    table.assign(face="").to_csv(tmp_path / "voices.csv", index=False)
    assert (experiment.predict(tmp_path / "voices.csv").set_index("id").label[1:] == scores.label[1:]).all()


def test_a_turns_effect_is_what_deleting_it_takes_from_the_sources_of_text(tmp_path):
    interviews(40).to_csv(tmp_path / "t.csv", index=False)
    config = mtsp_config({"data.path": tmp_path / "t.csv", "variants": "stacked"})
    experiment, corpus = mtsp_jax.train(config, tmp_path / "run"), read_interviews(config)
    assert (
        experiment.metrics["stacked"]["test"]["total_mae"]["mean"]
        < experiment.metrics["mean"]["test"]["total_mae"]["mean"] / 2
    )
    scores = held_out(experiment, "stacked")
    np.testing.assert_allclose(scores[PHQ8.names].sum(axis=1), scores.total, atol=1e-4)
    fitted, estimator = experiment.study.folder.model("stacked/seed0-fold0"), mtsp_jax.ESTIMATORS["stacked"](config)
    model = as_record(StackedModel, fitted.model)

    def from_text(corpus):
        sources = estimator.sources(corpus)
        return sum(
            weight * sources[name].predict(model.sources[name])[0]
            for name, weight in model.weights.items()
            if name != "measures"
        )

    without = dataclasses.replace(corpus, turns=[corpus.turns[0][:3] + corpus.turns[0][4:], *corpus.turns[1:]])
    expected = (from_text(corpus) - from_text(without)) * PHQ8.span
    np.testing.assert_allclose(estimator.explain([fitted], corpus)[0][3], expected, atol=1e-3)


@pytest.mark.parametrize(("error", "chosen"), [(0.97, "stacked"), (0.3, "full")])
def test_stacked_gives_way_only_to_a_variant_that_is_better_beyond_noise(error, chosen):
    random, ids = np.random.default_rng(0), [f"p{number}" for number in range(40)]
    tables = []
    for variant, size in {"full": error, "stacked": 1.0}.items():
        errors = random.exponential(size=40)
        rows = {"id": ids, "truth": 5.0, "prediction": 5 + size * errors / errors.mean()}
        for target in (*PHQ8.names, "total"):
            tables.append(pd.DataFrame(rows).assign(variant=variant, seed=0, fold=0, split="dev", target=target))
    results = Results(pd.concat(tables), pd.DataFrame({"id": ids, "person": ids}), ScaleOutcome(PHQ8))
    assert (results.described, results.choices) == (chosen, {(0, 0): chosen})


def test_the_configs_for_ones_own_data_train_stacked_and_the_papers_do_not():
    for name in ("phq8", "hamd13", "custom_scale", "custom_clips", "recordings"):
        assert load_config(f"configs/{name}.py").variants == ("full", "stacked")
        assert load_config(f"configs/{name}.py:paper").variants == ("full",)
    assert load_config("configs/pdch.py").variants == load_config("configs/mmh.py").variants == ("full",)


def test_a_folder_without_labels_is_measured_in_each_task(tmp_path):
    (folder := tmp_path / "study").mkdir()
    for name, pitch in {"p1_read": 120, "p1_talk": 140, "p2_read": 200}.items():
        soundfile.write(
            folder / f"{name}.wav", planted.recording(np.random.default_rng(0), pitch, False, 16_000), 16_000
        )
    pmlf_jax.measure(pmlf_config({"data.path": folder, "data.layout": "{id}_{task}.wav"}), tmp_path / "measures.csv")
    table = pd.read_csv(tmp_path / "measures.csv").set_index("id")
    pitches = table[["f0_median_hz", "f0_median_hz_in_read", "f0_median_hz_in_talk"]]
    np.testing.assert_allclose(pitches.loc[["p1", "p2"]], [[130, 120, 140], [200, 200, np.nan]], rtol=0.03)
    dictionary = pd.read_csv(tmp_path / "measures_dictionary.csv").set_index("name")
    assert list(dictionary.index) == list(table)
    assert dictionary.unit["f0_median_hz_in_read"] == "Hz"


def read_columns(folder, **columns):
    table = pd.DataFrame(columns).assign(id=["a", "b", "c", "d"], label=["ill", "well"] * 2)
    return read_corpus(of_table(table, folder, sep=";")).table


@pytest.mark.parametrize(
    ("pauses", "pitch"),
    [
        (["1,242", "758", "-12,000", "3"], ["1,350.11", "177.4", "0.125", "1,000,000"]),
        (["1.242", "758", "-12.000", "3"], ["1.350,11", "177,4", "0,125", "1.000.000"]),
        (["1\u202f242", "758", "-12 000", "3"], ["1\u00a0350,11", "177,4", "0,125", "1 000 000"]),
        (["1'242", "758", "-12'000", "3"], ["1'350.11", "177.4", "0.125", "1'000'000"]),
    ],
)
def test_thousands_are_not_taken_for_decimals(tmp_path, pauses, pitch):
    table = read_columns(tmp_path, pauses=pauses, pitch=pitch)
    assert table.pauses.tolist() == [1242, 758, -12000, 3]
    assert table.pitch.tolist() == [1350.11, 177.4, 0.125, 1e6]


def test_three_decimals_are_not_taken_for_thousands(tmp_path):
    expected = [1.242, 12.5, 7.001, 100.25]
    assert read_columns(tmp_path, hnr=["1.242", "12.500", "7.001", "100.250"]).hnr.tolist() == expected
    assert read_columns(tmp_path, hnr=["1,242", "12,5", "7,001", "100,25"]).hnr.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,242", "758", "3", "12"], "row 2: in column pauses, 1,242 may have decimals or thousands"),
        (["1.242", "758", "3", "12"], "1.242 may have decimals or thousands"),
        (["(19.1)", "(18.3)", "2.5", "(0.9)"], "row 2: column pauses does not hold a number"),
    ],
)
def test_unclear_numbers_are_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path, pauses=cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["45,000", "900", "1,200,000", "unknown", None], [45_000, 900, 1_200_000, np.nan, np.nan]),
        (["45.000", "900,5", "12"], [45_000, 900.5, 12]),
        (["1,752", "1,6", "2"], [1.752, 1.6, 2]),
        (["1.752", "1.600"], [1.752, 1.6]),
    ],
)
def test_a_covariate_with_thousands_keeps_its_size(cells, expected):
    np.testing.assert_array_equal(numbers_in(pd.Series(cells)), expected)


def test_a_sex_in_two_spellings_is_one_group_and_a_code_is_no_age(tmp_path):
    table = wide_table(4).assign(sex=["F", "female", "Male", "m"], age=[30, 999, -9, 99])
    examples = read_corpus(of_table(table, tmp_path)).examples.table()
    assert examples.sex.tolist() == ["female", "female", "male", "male"]
    assert examples.age.tolist() == ["30", "", "", "99"]
