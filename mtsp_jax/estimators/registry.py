"""Every estimator of MTSP, by the name of its variant."""

from collections.abc import Callable

from mtsp_jax.config import Config
from mtsp_jax.estimators.evidence import Evidence
from mtsp_jax.estimators.paper import VARIANTS, Paper
from mtsp_jax.estimators.rater import Rater, ZeroShot
from mtsp_jax.estimators.references import Tfidf
from psych_core.runs.estimator import Estimator, Registry
from psych_core.scales.constant import Constant, means, medians

ESTIMATORS: dict[str, Callable[[Config], Estimator]] = {
    **dict.fromkeys(VARIANTS, Paper),
    "evidence": Evidence,
    "rater": Rater,
    "mean": lambda config: Constant(means),
    "median": lambda config: Constant(medians),
    "tfidf": Tfidf,
    "zero_shot": ZeroShot,
}
REGISTRY = Registry(
    ESTIMATORS,
    references=("mean", "median", "tfidf", "zero_shot"),
    reference_fields=("data.", "rater.", "evidence.term_people="),
    has_reference=lambda name, config: name != "zero_shot" or config.rater.has_source,
)
