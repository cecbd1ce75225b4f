"""The measures behind the checks, against values that are known by construction."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from sklearn.linear_model import Ridge

from psych_core.config import DecisionConfig
from psych_core.estimators.predictions import Predictions
from psych_core.estimators.ridge import FeatureRidge
from psych_core.estimators.thresholds import choose_thresholds
from psych_core.evaluation.matching import partial_correlation
from psych_core.evaluation.novelty import View, familiar
from psych_core.evaluation.results import Results
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.media.quality import QualityMeter
from tests.support import PHQ8

TIME = np.arange(64_000) / 16_000
SPOKEN = np.sin(2 * np.pi * 200 * TIME) * (TIME % 2 < 1)


def quality_of(samples, block=3_000):
    meter = QualityMeter()
    for start in range(0, len(samples), block):
        meter.add_original(samples[start : start + block].astype("f4"))
        meter.add(samples[start : start + block].astype("f4"))
    return meter.result()


def test_speech_noise_and_clipping_are_measured():
    noise = np.random.default_rng(0).normal(size=len(TIME))
    quality = quality_of(0.1 * 2**0.5 * SPOKEN + 0.1 / 10**1.5 * noise)
    assert quality.speech_seconds == pytest.approx(2, abs=0.1)
    assert quality.snr_db == pytest.approx(30, abs=1)
    assert quality.clipped_share == 0
    assert quality_of((2 * SPOKEN).clip(-1, 1)).clipped_share == pytest.approx(1 / 3, abs=0.03)
    assert quality_of(0.1 * noise).speech_seconds == 0


def test_the_bandwidth_of_a_telephone_is_measured():
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=len(TIME)))
    assert quality_of(np.fft.irfft(spectrum * (np.arange(len(spectrum)) < 3_400 * 4))).bandwidth_hz == pytest.approx(
        3_400, abs=200
    )


def test_a_ridge_on_features_leaves_each_person_out_as_a_refit_does():
    random = np.random.default_rng(0)
    x, y, people = random.normal(size=(30, 4)), random.normal(size=(30, 2)), random.integers(0, 12, 30)
    left_out = FeatureRidge(x, people).left_out(y, 2.0)
    for person in set(people):
        others = people != person
        refit = Ridge(2.0 * x.var(0).sum()).fit(x[others], y[others])
        np.testing.assert_allclose(left_out[~others], refit.predict(x[~others]), atol=1e-6)


def test_a_sensitivity_that_is_asked_for_holds_for_new_cases():
    random, found = np.random.default_rng(0), []
    truth = np.eye(2)[(np.arange(150) < 30) * 1]
    for _ in range(300):
        ill = random.beta(1 + 2 * truth[:, 1], 4)
        known = Predictions(np.arange(150), ("healthy", "ill"), truth, np.c_[1 - ill, ill])
        thresholds = choose_thresholds(known, truth.mean(0), 150, DecisionConfig("sensitivity", 0.9))
        found.append((random.beta(3, 4, 200) >= thresholds[1]).mean())
    assert np.mean(found) == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("is_text", [True, False])
def test_new_people_are_familiar_and_something_else_is_not(is_text):
    random = np.random.default_rng(0)
    centre, other = 3 * random.normal(size=(2, 1, 40))

    def person(middle):
        return middle + random.normal(size=(1, 40)) + random.normal(size=(random.integers(1, 9), 40))

    summary = familiar(View([person(centre) for _ in range(100)], is_text), range(100), np.arange(100))
    unusual, unlike = np.mean([summary.judge(person(centre)) for _ in range(500)], 0)
    assert (unusual <= 0.05, unlike) == (True, 0)
    assert summary.judge(person(3 * other)) == (True, True)


def test_the_partial_correlation_is_pingouins():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(size=80)}, [f"p{number}" for number in range(80)])
    table["truth"] = table.age + random.normal(size=80)
    table["prediction"] = table.age + table.truth + random.normal(size=80)
    rows = table.reset_index(names="id").assign(variant="full", seed=0, fold=0, split="test", target="total")
    results = Results(rows, pd.DataFrame({"id": table.index, "person": table.index}), ScaleOutcome(PHQ8))
    _, partial = partial_correlation(results.sample("full"), table[["age"]]).values()
    assert partial.value == pytest.approx(pingouin.partial_corr(table, "truth", "prediction", "age").r.item())
