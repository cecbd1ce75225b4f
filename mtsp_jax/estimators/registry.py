"""Every estimator of MTSP, by the name of its variant."""

from collections.abc import Callable

from mtsp_jax.config import Config
from mtsp_jax.estimators.baselines import Tfidf
from mtsp_jax.estimators.evidence import Evidence
from mtsp_jax.estimators.paper import Paper
from mtsp_jax.estimators.rater import Rater, ZeroShot
from mtsp_jax.estimators.stacked import MeasuresAlone, StackedInterviews
from mtsp_jax.estimators.variants import VARIANTS
from psych_core.estimators.constant import Constant, means, medians
from psych_core.estimators.interface import Estimator
from psych_core.estimators.registry import Registry

ESTIMATORS: dict[str, Callable[[Config], Estimator]] = {
    **dict.fromkeys(VARIANTS, Paper),
    "evidence": Evidence,
    "rater": Rater,
    "stacked": StackedInterviews,
    "measures": MeasuresAlone,
    "mean": lambda config: Constant(means),
    "median": lambda config: Constant(medians),
    "tfidf": Tfidf,
    "zero_shot": ZeroShot,
}
REGISTRY = Registry(
    ESTIMATORS,
    baselines=("mean", "median", "tfidf", "zero_shot"),
    baseline_fields=("data.", "rater.", "evidence.term_people="),
    has_baseline=lambda name, config: name != "zero_shot" or config.rater.has_source,
    ignores=lambda name: ("model.", "graph.", "loss.", "train.") if name in ("stacked", "measures") else (),
)
