"""The model card that goes with an exported model."""

from pathlib import Path
from typing import Any

import jinja2

from psych_core.evaluation.outcome import Outcome
from psych_core.report.sections import metric_table


def model_card(
    manifest: dict[str, Any], config: Any, metrics: dict[str, Any], outcome: Outcome, methods: str, cautions: list[str]
) -> str:
    """Returns the card as Markdown, from an export's manifest, config and metrics, and the run's methods paragraph."""
    summaries = {variant: splits[manifest["split"]] for variant, splits in metrics.items()}
    table = metric_table(summaries, outcome.headline)
    template = jinja2.Template((Path(__file__).parent / "model_card.txt").read_text("utf-8"), trim_blocks=True)
    return template.render(
        manifest=manifest,
        config=config,
        served=manifest["served"][manifest["variant"]],
        outcome=outcome.description,
        methods=methods,
        cautions=cautions,
        table=[list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()],
    )
