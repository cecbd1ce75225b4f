"""The paper's ablations (Table 2), and the config fields that may differ between runs that train together."""

from dataclasses import dataclass

from psych_core.config import RATES

PER_RUN_FIELDS = (*(f"train.{name}" for name in RATES), "loss.prior_weight", "loss.first_pace", "loss.last_pace")


@dataclass(frozen=True)
class Variant:
    """Which parts of the paper's model a run uses (Table 2). Without `items`, it is trained on the total alone."""

    items: bool = True
    graph: bool = False
    prior: bool = False
    self_paced: bool = False


VARIANTS = {
    "total": Variant(items=False),
    "subscore": Variant(),
    "spl": Variant(self_paced=True),
    "prior": Variant(graph=True, prior=True),
    "full": Variant(graph=True, prior=True, self_paced=True),
    "no_graph": Variant(prior=True, self_paced=True),
}
FIGURE_6 = ("total", "subscore")  # The paper's Figure 6 contrasts the features of these variants.
