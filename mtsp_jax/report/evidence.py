"""Presents the turns behind each item's score as table columns and as an HTML page. Both hold transcript text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from mtsp_jax.data.corpus import Citations
from mtsp_jax.data.transcripts.turns import INTERVIEWER, Turn
from psych_core.data.scales.scale import TOTAL
from psych_core.report.page import render

TOP_TURNS = 3
_LEAST_EFFECT = 1e-6
_ABSENT = "did not come up"
# For each interview, the points that each turn adds to each item. An item that was not learned has NaN.
Effects = Sequence[Float[np.ndarray, "_ items"]]


def top_turns(effects: Float[np.ndarray, "turns items"]) -> list[list[int]]:
    """Returns for each item the indices of the turns that move its score most, with the largest effect first.

    A turn that does not move the score is not evidence, and is left out.
    """
    ranked = np.argsort(-np.abs(effects), axis=0, kind="stable")[:TOP_TURNS].T
    return [
        top[np.abs(item_effects[top]) > _LEAST_EFFECT].tolist()
        for top, item_effects in zip(ranked, effects.T, strict=True)
    ]


def evidence_columns(
    interviews: Sequence[Sequence[Turn]], evidence: Effects | Citations, names: Sequence[str]
) -> pd.DataFrame:
    """Returns a table with a row for each interview and a column for each item, which quotes the item's top turns.

    A turn is quoted with its neighbour, as in `[12] question → answer` and `[13] answer ← question`.
    """

    def quoted(turns: Sequence[Turn], index: int) -> str:
        text = f"[{index + 1}] {turns[index].text}"
        if turns[index].role == INTERVIEWER:
            return f"{text} → {turns[index + 1].text}" if index + 1 < len(turns) else text
        return f"{text} ← {turns[index - 1].text}" if index and turns[index - 1].role == INTERVIEWER else text

    effects, is_absent = _effects_and_absences(evidence, names)
    rows = [
        [" | ".join(quoted(turns, index) for index in top) for top in top_turns(turn_effects)]
        for turns, turn_effects in zip(interviews, effects, strict=True)
    ]
    return pd.DataFrame(rows, columns=[f"{name}_evidence" for name in names]).mask(is_absent, _ABSENT)


def evidence_page(
    table: pd.DataFrame,
    interviews: Sequence[Sequence[Turn]],
    evidence: Effects | Citations,
    names: Sequence[str],
    synthetic: bool,
    note: str = "",
) -> str:
    """Returns an HTML page that shows each transcript with the top turns of each item marked.

    Args:
        table: The id and the predicted scores of each interview.
        interviews: The turns of each interview.
        evidence: The effect of each turn on each item, or a language model's citations.
        names: The names of the items.
        synthetic: Whether the page must say that it rests on demo data.
        note: The reason why some items have no score.
    """
    shown, cited = [], isinstance(evidence, Citations)
    effects, is_absent = _effects_and_absences(evidence, names)
    for row, turns, turn_effects, absent in zip(table.to_dict("records"), interviews, effects, is_absent, strict=True):
        tags: list[list[str]] = [[] for _ in turns]
        scores = []
        for item, (name, top) in enumerate(zip(names, top_turns(turn_effects), strict=True)):
            if np.isnan(row[name]):
                continue
            numbers = [index + 1 for index in top]
            scores.append({"name": name, "score": row[name], "turns": numbers, "note": _ABSENT if absent[item] else ""})
            for index in top:
                tags[index].append(name if cited else f"{name} {turn_effects[index, item]:+.2f}".replace(" -", " −"))
        marked = [
            {"text": turn.text, "role": turn.role, "tags": turn_tags}
            for turn, turn_tags in zip(turns, tags, strict=True)
        ]
        total = "not rated" if np.isnan(row[TOTAL]) else f"total {row[TOTAL]:.1f}"
        shown.append({"id": row["id"], "total": total, "scores": scores, "turns": marked})
    title = "Evidence for each item"
    return render("evidence.html", title=title, synthetic=synthetic, interviews=shown, note=note, cited=cited)


def _effects_and_absences(evidence: Effects | Citations, names: Sequence[str]) -> tuple[Effects, np.ndarray]:
    """Returns the values that rank the turns, and a mask of the items that did not come up in each interview."""
    if isinstance(evidence, Citations):
        return evidence
    return evidence, np.zeros((len(evidence), len(names)), bool)
