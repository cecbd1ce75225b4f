"""The tables of MTSP's report."""

import pandas as pd

from psych_core.data.scales.scale import Scale
from psych_core.report.findings import Summaries
from psych_core.report.page import Table
from psych_core.report.summary import mean_and_sd

# Test MAE and RMSE of the total in the paper's Table 2.
_TABLE_2 = {
    "E-DAIC": [(4.02, 4.76), (3.93, 4.91), (3.76, 4.82), (3.58, 4.55), (3.48, 4.57)],
    "PDCH": [(4.58, 5.47), (3.81, 4.79), (3.74, 4.73), (3.66, 4.68), (3.54, 4.56)],
    "CIDH": [(3.72, 4.65), (3.71, 4.72), (3.66, 4.64), (3.65, 4.57), (3.63, 4.55)],
}
_EDAIC_RIVALS = {
    "Qwen3-14B, zero-shot": (5.39, 5.47),
    "Ray et al. (2019)": (4.02, 4.73),
    "Sadeghi et al. (2024)": (4.22, 5.07),
    "Schmidt et al. (2025)": (3.85, 4.52),
}


def dev_and_test(dev: Summaries, test: Summaries) -> Table:
    """Table 1."""
    rows = [
        {"variant": variant}
        | {
            f"{split} {title}": mean_and_sd(found[variant][f"total_{title.lower()}"]) if variant in found else "–"
            for split, found in (("dev", dev), ("test", test))
            for title in ("MAE", "RMSE")
        }
        for variant in dev
    ]
    caption = "Errors of the total. The dev rows chose epochs and penalties, so their figures are optimistic."
    return Table("table1", caption, pd.DataFrame(rows), "Table 1")


def published(source: str, scale: Scale) -> list[Table]:
    """The paper's figures, if it has any for this corpus and scale."""
    name = source.removesuffix(" summaries")
    if name not in _TABLE_2 or scale.name not in ("PHQ-8", "HAMD-13"):
        return []
    variants = (f"MTSP, {variant}" for variant in ("total", "subscore", "spl", "prior", "full"))
    rows = (_EDAIC_RIVALS if name == "E-DAIC" else {}) | dict(zip(variants, _TABLE_2[name], strict=True))
    frame = pd.DataFrame(
        [(model, f"{mae:.2f}", f"{rmse:.2f}") for model, (mae, rmse) in rows.items()], columns=["model", "MAE", "RMSE"]
    )
    caption = f"Cited from the MTSP paper, not measured here: errors of the total on its test split of {name}."
    return [Table("published", caption, frame)]
