"""Decides which new examples get no score, because there is nothing to judge, and which get a warning."""

import re
from typing import Any, NamedTuple

import numpy as np

from psych_core.data import traits
from psych_core.data.scales.scale import Scale
from psych_core.encoders.languages import language_of
from psych_core.estimators.interface import Corpus, UsesEncoders
from psych_core.estimators.stacked import Stacked
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.novelty import Familiar
from psych_core.files.cells import id_key
from psych_core.study import serving
from psych_core.study.study import Study

_RARE_IN_TRAINING = 0.1  # A flaw that more of the training examples had is nothing new to the model.
_LEAST_KEPT, _NEARLY_ALL = 0.25, 0.95  # These are shares of what all sources together gain over guessing.
_NARROW = 0.6
_FEW_WORDS = 20
_SUICIDE = re.compile(r"suicid|self.?harm|better off dead|自杀|自殺", re.IGNORECASE)
RISK = "A low score on {} does not rule out a risk of suicide. Assess that risk yourself."


class Screening(NamedTuple):
    """For each example, why it gets no score and what is unusual about it. Both are usually empty."""

    reasons: np.ndarray
    warnings: np.ndarray

    @property
    def column(self) -> np.ndarray:
        """The column `warning`, which gives the reason for an example that has no score."""
        return np.where(self.reasons == "", self.warnings, self.reasons)


def screen(study: Study, variant: str, config: Any, corpus: Corpus) -> Screening:
    """Judges new examples by their content, their quality and their distance from a variant's training data."""
    examples, manifest = corpus.examples, study.folder.manifest
    reasons = study.method.why_not_scored(study, variant, corpus)
    unlike: list[list[str]] = [[] for _ in examples.ids]
    unusual: list[list[str]] = [[] for _ in examples.ids]

    words, usual = corpus.words_by_example(), manifest["usual_quality"]
    measures = traits.quality(examples, words)
    for flaw, has in traits.flaws(measures).items():
        for row in np.flatnonzero(has).tolist() if usual["flaws"].get(flaw, 0) < _RARE_IN_TRAINING else ():
            if flaw == traits.NO_SPEECH:
                reasons[row] = "There is no speech in the recording."
            unusual[row].append(f"The recording has {flaw}.")
    for row in np.flatnonzero(measures.bandwidth_hz < _NARROW * usual["bandwidth_hz"]).tolist():
        unusual[row].append("The recording lacks the high frequencies that the training recordings had.")
    for row, spoken in enumerate(map(language_of, words) if manifest["languages"] else ()):
        if spoken and spoken not in manifest["languages"]:
            known = " and ".join(manifest["languages"])
            unlike[row].append(f"The words are in the language {spoken}, and the model knows only {known}.")
    for row, name in enumerate(examples.ids):
        if id_key(name) in examples.account.dropped:
            cause = examples.account.dropped[id_key(name)].replace("its example", "the input")
            reasons[row] = f"There is nothing to judge, because {cause}."

    estimator = study.estimator_of(variant, config)
    if isinstance(estimator, Stacked) and (reasons == "").any():
        serving.check_encoders(study.folder, estimator.encoders(corpus))
        models = map(study.folder.model, serving.prediction_rule(study, variant).runs)
        kept = np.mean([estimator.kept_shares(fitted, corpus) for fitted in models], 0)
        reasons[(kept < _LEAST_KEPT) & (reasons == "")] = "The input lacks the sources that the model relies on."
        for row in np.flatnonzero(kept < _NEARLY_ALL).tolist():
            unusual[row].append("The input lacks a source that the model uses, so expect a larger error.")
    if (reasons == "").any():
        for view, row, is_unlike in _outliers(study, variant, config, corpus, measures.words.to_numpy()):
            if is_unlike:
                unlike[row].append(f"The input is nothing like the training data in its {view}.")
            else:
                unusual[row].append(f"The input is unusual for the training data in its {view}.")
    if not config.score_unlike_inputs:
        reasons = np.array(
            [reason or next(iter(found), "") for reason, found in zip(reasons, unlike, strict=True)], object
        )
    warnings = [" ".join([*first, *second]) for first, second in zip(unlike, unusual, strict=True)]
    return Screening(reasons, np.array(warnings, object))


def cautions(study: Study, variant: str) -> list[str]:
    """Returns what a reader of any of a variant's scores has to know: the items that it did not learn, and the risk."""
    scale, figures = study.facts_of(variant).scale, study.figures["variants"]
    if not scale:
        return []
    constants = [name for name in study.with_baselines(variant)[1:] if split_name(name)[0] in ("mean", "median")]

    def error(name: str, item: str) -> float:
        return float(figures.get(name, {}).get(study.split, {}).get(f"mae/{item}", {}).get("mean", np.nan))

    weak = [item for item in scale.names if any(error(variant, item) >= error(name, item) for name in constants)]
    sentences = (
        [f"In testing, the model did not beat a constant on {', '.join(weak)}."]
        if weak and variant in study.variants
        else []
    )
    return [*sentences, *(RISK.format(item) for item in _items_on_suicide(scale))]


def _items_on_suicide(scale: Scale) -> list[str]:
    return [
        item.name for item in scale.items if _SUICIDE.search(" ".join([item.name, *item.aliases, *item.description]))
    ]


def _outliers(
    study: Study, variant: str, config: Any, corpus: Corpus, words: np.ndarray
) -> list[tuple[str, int, bool]]:
    """Returns the view and the row of each unusual example, and whether it is nothing like the training data."""
    stored, estimator = study.folder.manifest["familiar"], study.estimator_of(variant, config)
    summaries = stored["summaries"].get(stored["of_variant"].get(variant))
    if not summaries or not isinstance(estimator, UsesEncoders):
        return []
    encoders = estimator.encoders(corpus)
    serving.check_encoders(study.folder, encoders)
    found = []
    for name, view in study.method.views(corpus, config, encoders).items():
        for row, pieces in enumerate(view.pieces if name in summaries else ()):
            is_unusual, is_unlike = Familiar(**summaries[name]).judge(pieces, is_brief=words[row] < _FEW_WORDS)
            found += [(name, row, is_unlike)] if is_unusual else []
    return found
