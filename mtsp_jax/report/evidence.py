"""The turns that drove each item's score, as columns and as a page. Both hold transcript text."""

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
Effects = Sequence[Float[np.ndarray, "_ items"]]  # In points of each item; NaN for one that was not learned.


def top_turns(effects: Float[np.ndarray, "turns items"]) -> list[list[int]]:
    """For each item, the turns that move it most, the greatest first. A turn that does not move it is no evidence."""
    ranked = np.argsort(-np.abs(effects), axis=0, kind="stable")[:TOP_TURNS].T
    return [top[np.abs(own[top]) > _LEAST_EFFECT].tolist() for top, own in zip(ranked, effects.T, strict=True)]


def evidence_columns(
    interviews: Sequence[Sequence[Turn]], evidence: Effects | Citations, names: Sequence[str]
) -> pd.DataFrame:
    """A column for each item, of turns such as `[12] question → answer` and `[13] answer ← question`."""

    def quoted(turns: Sequence[Turn], index: int) -> str:
        text = f"[{index + 1}] {turns[index].text}"
        if turns[index].role == INTERVIEWER:
            return f"{text} → {turns[index + 1].text}" if index + 1 < len(turns) else text
        return f"{text} ← {turns[index - 1].text}" if index and turns[index - 1].role == INTERVIEWER else text

    effects, is_absent = _taken_apart(evidence, names)
    rows = [
        [" | ".join(quoted(turns, index) for index in top) for top in top_turns(own)]
        for turns, own in zip(interviews, effects, strict=True)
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
    """Each transcript with its top turns marked. `table` has the scores, and `note` says why some items have none."""
    shown, cited = [], isinstance(evidence, Citations)
    effects, is_absent = _taken_apart(evidence, names)
    for row, turns, own, absent in zip(table.to_dict("records"), interviews, effects, is_absent, strict=True):
        tags: list[list[str]] = [[] for _ in turns]
        scores = []
        for item, (name, top) in enumerate(zip(names, top_turns(own), strict=True)):
            if np.isnan(row[name]):
                continue
            numbers = [index + 1 for index in top]
            scores.append({"name": name, "score": row[name], "turns": numbers, "note": _ABSENT if absent[item] else ""})
            for index in top:
                tags[index].append(name if cited else f"{name} {own[index, item]:+.2f}".replace(" -", " −"))
        marked = [
            {"text": turn.text, "role": turn.role, "tags": found} for turn, found in zip(turns, tags, strict=True)
        ]
        total = "not rated" if np.isnan(row[TOTAL]) else f"total {row[TOTAL]:.1f}"
        shown.append({"id": row["id"], "total": total, "scores": scores, "turns": marked})
    title = "Evidence for each item"
    return render("evidence.html", title=title, synthetic=synthetic, interviews=shown, note=note, cited=cited)


def _taken_apart(evidence: Effects | Citations, names: Sequence[str]) -> tuple[Effects, np.ndarray]:
    """What ranks the turns, and which items did not come up."""
    if isinstance(evidence, Citations):
        return evidence
    return evidence, np.zeros((len(evidence), len(names)), bool)
