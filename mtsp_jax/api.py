"""Connects MTSP to the shared commands, such as train and predict, and defines the functions that it exports."""

from mtsp_jax import serving, validity
from mtsp_jax.config import Config
from mtsp_jax.data.corpus import Facts
from mtsp_jax.data.measures import measures_of
from mtsp_jax.data.prepared import read_corpus, with_or_without_labels
from mtsp_jax.estimators.registry import ESTIMATORS, REGISTRY
from mtsp_jax.estimators.tabular import MeanEmbeddings
from mtsp_jax.report.sections import SECTIONS
from psych_core.evaluation.scale_outcome import ScaleOutcome
from psych_core.study.api import Api
from psych_core.study.experiment import Experiment
from psych_core.study.method import MethodSpec

__all__ = ["ESTIMATORS", "Experiment", "from_flax", "from_sklearn", "load", "measure", "prepare", "train"]

METHOD = MethodSpec(
    config_type=Config,
    facts_type=Facts,
    registry=REGISTRY,
    read=read_corpus,
    read_unlabelled=with_or_without_labels,
    measures=measures_of,
    complete=serving.with_any_ratings,
    read_new=serving.read_new,
    tabular=MeanEmbeddings,
    outcome=lambda facts, of_all_arms: ScaleOutcome(facts.scale),
    sections=lambda folder: SECTIONS,
    note=serving.note,
    why_not_scored=serving.why_not_scored,
    notes_on_rows=serving.notes_on_rows,
    can_apply=serving.can_apply,
    evidence=serving.evidence,
    views=validity.views,
    words_by_speaker=validity.words_by_speaker,
)
_API = Api(METHOD)
prepare, measure, train, load = _API.prepare, _API.measure, _API.train, _API.load
from_sklearn, from_flax = _API.from_sklearn, _API.from_flax
