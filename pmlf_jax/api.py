"""Describes PMLF to the code that it shares with MTSP, and binds the functions that `pmlf_jax` exports."""

from pmlf_jax import serving
from pmlf_jax.config import Config
from pmlf_jax.data.corpus import Facts
from pmlf_jax.data.measures import measures_of
from pmlf_jax.data.sources import read_corpus, read_unlabelled
from pmlf_jax.estimators.registry import ESTIMATORS, REGISTRY
from pmlf_jax.estimators.tabular import StatisticsTable
from pmlf_jax.report import sections, severity
from psych_core.study.api import Api
from psych_core.study.experiment import Experiment
from psych_core.study.method import MethodSpec

__all__ = ["ESTIMATORS", "Experiment", "from_flax", "from_sklearn", "load", "measure", "prepare", "train"]

METHOD = MethodSpec(
    config_type=Config,
    facts_type=Facts,
    registry=REGISTRY,
    read=read_corpus,
    read_unlabelled=read_unlabelled,
    measures=measures_of,
    read_new=serving.read_new,
    tabular=StatisticsTable,
    outcome=serving.outcome,
    sections=lambda folder: severity.SECTIONS if folder.scale else sections.SECTIONS,
    note=serving.note,
    why_not_scored=serving.why_not_scored,
    evidence=serving.evidence,
    views=serving.views,
)
_API = Api(METHOD)
prepare, measure, train, load = _API.prepare, _API.measure, _API.train, _API.load
from_sklearn, from_flax = _API.from_sklearn, _API.from_flax
