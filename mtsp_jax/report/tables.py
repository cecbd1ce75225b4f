"""The tables of MTSP's report."""

import pandas as pd

from psych_core.data.scales.scale import Scale
from psych_core.report.findings import Summaries
from psych_core.report.page import Table
from psych_core.report.summary import mean_and_sd

# The paper's Table 2 gives these pairs of MAE and RMSE for the total score on the test set.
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
    """Returns each variant's MAE and RMSE of the total score on the dev and test sets (the paper's Table 1)."""
    rows = [
        {"variant": variant}
        | {
            f"{split} {title}": mean_and_sd(summaries[variant][f"total_{title.lower()}"])
            if variant in summaries
            else "–"
            for split, summaries in (("dev", dev), ("test", test))
            for title in ("MAE", "RMSE")
        }
        for variant in dev
    ]
    caption = (
        "Mean absolute error (MAE) and root mean squared error (RMSE) of the total score, in points. The development "
        "(dev) set was used to choose when to stop training and how much to regularise, so its errors may be too low."
    )
    return Table("table1", caption, pd.DataFrame(rows), "Table 1")


def published(source: str, scale: Scale) -> list[Table]:
    """Returns a list with the table of the paper's results for this corpus and scale, or an empty list."""
    name = source.removesuffix(" summaries")
    if name not in _TABLE_2 or scale.name not in ("PHQ-8", "HAMD-13"):
        return []
    variants = (f"MTSP, {variant}" for variant in ("total", "subscore", "spl", "prior", "full"))
    rows = (_EDAIC_RIVALS if name == "E-DAIC" else {}) | dict(zip(variants, _TABLE_2[name], strict=True))
    frame = pd.DataFrame(
        [(model, f"{mae:.2f}", f"{rmse:.2f}") for model, (mae, rmse) in rows.items()], columns=["model", "MAE", "RMSE"]
    )
    caption = (
        "Cited from the MTSP paper, not measured here: mean absolute error (MAE) and root mean squared error (RMSE) "
        f"of the total score on the paper's test set of {name}."
    )
    return [Table("published", caption, frame)]
