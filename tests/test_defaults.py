"""With nothing set, people stay on one side of a split, and the model that is used is the one that was described."""

import json

import numpy as np
import pandas as pd
import pytest

import mtsp_jax
from launch.command import configured
from psych_core import Fitted, InputError
from psych_core.config import BERT_CHINESE, EACH_ID_A_PERSON, MINILM, MULTILINGUAL_MINILM, XLM_ROBERTA
from psych_core.data.person_ids import files_of_one_person
from psych_core.encoders.languages import encoder_for, languages_of
from tests.support import PHQ8, TINY_BERT, held_out, interviews, launch, mtsp_config
from tests.test_own_estimator import ByLength

pytestmark = pytest.mark.usefixtures("cheap_reports")

SAID = {
    "en": "I have been sleeping badly for weeks, and I wake up at four in the morning with a heavy feeling.",
    "zh": "我最近几个星期一直睡得不好，每天早上四点就醒了，心里觉得很难受，也不想吃东西，不想和别人说话。",
    "de": "Ich schlafe seit Wochen schlecht und wache morgens um vier Uhr mit einem schweren Gefühl auf.",
    "sw": "Nimekuwa nikilala vibaya kwa wiki kadhaa, na ninaamka saa kumi asubuhi nikiwa na huzuni kubwa moyoni.",
}


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "own", ByLength)

    def train(table, **changes):
        return mtsp_jax.train(mtsp_config({"variants": "own"} | changes), tmp_path / "run", data=table)

    return train


def unsplit(count=40):
    return interviews(count).drop(columns="split").assign(id=[f"p{row}" for row in range(count)])


def test_a_small_corpus_is_cross_validated_and_a_large_one_split_once(train, tmp_path):
    experiment = train(unsplit())
    assert experiment.config.folds == 5
    assert sorted(held_out(experiment, "own").index) == sorted(unsplit().id)
    for people, changes, design in ((499, {}, "5-fold"), (500, {}, "one split"), (40, {"folds": 0}, "one split")):
        pd.DataFrame({"text": "Fine.", "total": np.arange(people) % 20}).to_csv(tmp_path / "t.csv", index=False)
        assert f"testing: {design}" in mtsp_jax.prepare(mtsp_config(changes | {"data.path": tmp_path / "t.csv"}))


def test_copies_stay_together_and_a_stock_answer_does_not_tie_people(train):
    table = unsplit(30)
    table.loc[20:, "text"] = "Patient: I am fine."
    experiment = train(pd.concat([table, table[:10].assign(id="copy_of_" + table.id[:10])]))
    assert experiment.examples.person.nunique() == 30
    splits = experiment.splits.assign(original=lambda rows: rows.id.str.removeprefix("copy_of_"))
    assert (splits.groupby(["fold", "original"]).split.nunique() == 1).all()


def test_a_users_split_that_shares_people_or_content_is_refused(train):
    table = interviews(20)
    with pytest.raises(InputError, match="split has 4 people on more than one side"):
        train(table.assign(person=[*range(12), *range(8)]), **{"data.keep_split": "published"})
    with pytest.raises(InputError, match="p0 and =1"):
        train(pd.concat([table.drop(index=3), table[:1].assign(id="=1+1", split="test")]))


def test_pdchs_own_split_serves_only_the_presets_of_the_paper(tmp_path):
    for split, names in {"train": "1A 2A 3A 4A 5A 6A", "val": "7A 8A", "test": "1B 9A"}.items():
        rows = [{"id": name, "text": f"第{name}号", "subscales": [0] * 13} for name in names.split()]
        (tmp_path / f"pdch_summary_{split}.json").write_text(json.dumps(rows))
    for preset, design in (
        ("", "5-fold cross-validation by person"),
        (":authors", "one split"),
        (":table2", "one split"),
    ):
        _, config = configured(f"configs/pdch.py{preset}", {"data.path": tmp_path, "encoder.name": TINY_BERT})
        assert f"{design}\n" in mtsp_jax.prepare(config)


def test_the_median_baseline_predicts_the_totals_median(train):
    table = unsplit()
    table[PHQ8.names] = [np.roll([3, 3, 0, 0, 0, 0, 0, 0], row) for row in range(40)]
    experiment = train(table)
    assert set(held_out(experiment, "median").total) == {6}
    assert experiment.predict(["Hello."], "median").loc[0, ["Sleep", "total"]].tolist() == [0, 6]


class Luck(ByLength):
    """Its error is drawn anew for each variant and fold."""

    def fit(self, corpus, runs, store):
        for run in runs:
            error = np.random.default_rng([ord(run.variant[-1]), run.fold.index]).random()
            yield run, Fitted({"error": error})

    def predict(self, fitted, corpus, rows):
        return corpus.predictions(fitted, rows, np.nan_to_num(corpus.scores[rows]) + fitted.model["error"])


def test_predict_and_export_take_the_described_model_and_the_headline_is_of_choosing(train, tmp_path, monkeypatch):
    monkeypatch.setitem(mtsp_jax.ESTIMATORS, "luck_*", Luck)
    errors = pd.DataFrame(
        {f"luck_{name}": [np.random.default_rng([ord(name), k]).random() for k in range(5)] for name in "abcd"}
    )
    best = errors.mean().idxmin()
    experiment = train(unsplit(), variants=errors.mean().sort_values(ascending=False).index.tolist())
    assert f"{best} did best on the development examples" in experiment.summary()
    headline = 8 * errors.min(axis=1).mean()
    assert f"the choice in each fold has a total MAE of {headline:.3f}" in " ".join(experiment.summary().split())
    assert experiment.predict(["Hello."]).attrs["variant"] == best != experiment.variants[0]
    model = mtsp_jax.load(experiment.export(tmp_path / "model"))
    assert model.variants == [best]
    assert f"| {best} | {headline:.3f} |" in (tmp_path / "model/model-card.md").read_text()


def test_developed_on_counts_the_training_people(train, tmp_path):
    table = interviews(45)
    table.loc[40:, PHQ8.names] = np.nan
    train(table).evaluate(interviews(55)[45:], tmp_path / "out")
    assert "developed on 32 examples of 32 people" in (tmp_path / "out/report.html").read_text()


FAILING_CONFIG = """
import mtsp_jax
from psych_core import Fitted
from tests.support import mtsp_config
from tests.test_own_estimator import ByLength

class Failing(ByLength):
    def fit(self, corpus, runs, store):
        for run, fitted in super().fit(corpus, runs, store):
            yield run, Fitted(None) if (run.fold.seed, run.fold.index) == (0, 1) else fitted

def get_config():
    mtsp_jax.ESTIMATORS["own"] = Failing
    return mtsp_config({"variants": "own", "folds": 2, "seeds": "0,1"}).to_config_dict()
"""


def test_a_seed_with_a_failed_fold_has_no_figure_and_the_command_fails(tmp_path):
    (tmp_path / "failing.py").write_text(FAILING_CONFIG)
    done = launch("train", f"--config={tmp_path}/failing.py", f"--workdir={tmp_path}/run")
    assert done.returncode == 1
    assert "1 run(s) failed" in done.stderr
    experiment = mtsp_jax.load(tmp_path / "run")
    whole_seed = experiment.predictions.query(
        "variant == 'own' and seed == 1 and split == 'test' and target == 'total'"
    )
    error = (whole_seed.truth - whole_seed.prediction).abs().mean()
    found = experiment.metrics["own"]["test"]["total_mae"]
    np.testing.assert_allclose([found["mean"], *found["seeds"]], [error, np.nan, error])


@pytest.mark.parametrize(
    ("languages", "preferred", "expected"),
    [
        (["en"], MINILM, MINILM),
        (["en"], BERT_CHINESE, MINILM),
        (["zh"], BERT_CHINESE, BERT_CHINESE),
        (["zh"], MINILM, MULTILINGUAL_MINILM),
        (["de"], MINILM, MULTILINGUAL_MINILM),
        (["en", "zh"], BERT_CHINESE, MULTILINGUAL_MINILM),
        (["sw"], MINILM, XLM_ROBERTA),
    ],
)
def test_the_encoder_knows_every_language_of_the_corpus(languages, preferred, expected):
    assert languages_of([*(SAID[language] for language in languages), "Yes."]) == languages
    assert encoder_for(languages, preferred) == expected


def test_the_choice_of_encoder_is_said_and_stored_and_another_language_gets_no_score(train, tmp_path, capsys):
    chinese = unsplit(12).assign(text=[SAID["zh"] + "\n嗯" * (row + 1) for row in range(12)])
    config = configured("configs/phq8.py", {"variants": "own"})[1]
    assert mtsp_jax.train(config, tmp_path / "zh", data=chinese).config.encoder.name == MULTILINGUAL_MINILM
    assert f"language is zh, so its encoder is {MULTILINGUAL_MINILM}" in capsys.readouterr().err
    found = train(unsplit(12), **{"encoder.name": "auto"}).predict([SAID["en"], SAID["zh"]])
    assert found.total.isna().tolist() == [False, True]
    assert found.note[1] == "The words are in the language zh, and the model knows only en."


def test_merged_cells_in_the_column_of_people_are_refused(train):
    table = unsplit(20).assign(person=[f"n{row // 2}" if row % 2 == 0 else "" for row in range(20)])
    with pytest.raises(InputError, match="Merged cells"):
        train(table)
    assert train(table.assign(person=["same", "same", *[""] * 18])).examples.person.nunique() == 19


def test_visits_that_show_only_in_file_names_are_refused(tmp_path):
    table = unsplit(20).assign(file=[f"P{row // 2}_v{row % 2}.txt" for row in range(20)])
    for file, text in zip(table.file, table.text, strict=True):
        (tmp_path / file).write_text(text)
    table.drop(columns=["text", "id"]).to_csv(tmp_path / "t.csv", index=False)
    config = mtsp_config({"data.path": tmp_path / "t.csv"})
    with pytest.raises(InputError, match=r"P0_v\d.txt and P0_v\d.txt look like visits"):
        mtsp_jax.prepare(config)
    assert "of 20 people" in mtsp_jax.prepare(config.replace({"data.person_pattern": EACH_ID_A_PERSON}))
    tasks = [(f"s{person}", f"{task}_s{person}.wav") for person in range(3) for task in ("read", "talk", "watch")]
    assert files_of_one_person(tasks) == []


def test_a_blank_questionnaire_whose_sum_is_0_is_refused(train):
    table = unsplit(20).astype(dict.fromkeys(PHQ8.names, float))
    table.loc[3, list(PHQ8.names)] = np.nan
    with pytest.raises(InputError, match="sum of a blank questionnaire"):
        train(table.assign(total=table[list(PHQ8.names)].sum(axis=1)))


def test_nothing_to_share_gives_one_persons_scores(train, tmp_path):
    table = unsplit(40).astype(dict.fromkeys(PHQ8.names, float)).assign(sex=["f"] * 20 + ["m"] * 19 + ["x"])
    table.loc[1:, PHQ8.names[-1]] = np.nan
    experiment = train(table.drop(columns="total", errors="ignore"))
    groups = (experiment.path / "tables/subgroups.csv").read_text()
    assert "sex: f (20 people)" in groups
    assert "sex: m or other (20 people)" in groups
    with pytest.raises(InputError, match=f"Fewer than 5 people have a score for {PHQ8.names[-1]}"):
        experiment.export(tmp_path / "model")
    experiment.evaluate(unsplit(10)[:1].assign(id="new", text="Patient: Something else."), tmp_path / "site")
    assert {file.stem for file in tmp_path.glob("site/tables/*")} == {"left_out"}
    assert "Fewer than 5 people were scored" in (tmp_path / "site/report.html").read_text()
