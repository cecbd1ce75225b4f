"""The turns that drove each item's score, as columns and as a page. Both hold transcript text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from mtsp_jax.data.scale import TOTAL
from mtsp_jax.data.transcripts import INTERVIEWER, Turn
from psych_core.report.page import render

TOP_TURNS = 3
Effects = Sequence[Float[np.ndarray, "turns items"]]


def top_turns(effects: Float[np.ndarray, "turns items"]) -> list[list[int]]:
    """For each item, the turns with the most influence, the greatest first."""
    return np.argsort(-np.abs(effects), axis=0, kind="stable")[:TOP_TURNS].T.tolist()


def evidence_columns(interviews: Sequence[Sequence[Turn]], effects: Effects, names: Sequence[str]) -> pd.DataFrame:
    """A column for each item, of turns such as `[12] question → answer`. Turns count from 1."""

    def quoted(turns: Sequence[Turn], index: int) -> str:
        with_answer = turns[index : index + 1 + (turns[index].role == INTERVIEWER)]
        return f"[{index + 1}] " + " → ".join(turn.text for turn in with_answer)

    rows = [
        [" | ".join(quoted(turns, index) for index in top) for top in top_turns(own)]
        for turns, own in zip(interviews, effects, strict=True)
    ]
    return pd.DataFrame(rows, columns=[f"{name}_evidence" for name in names])


def evidence_page(
    table: pd.DataFrame, interviews: Sequence[Sequence[Turn]], effects: Effects, names: Sequence[str], synthetic: bool
) -> str:
    """Each transcript with its top turns marked."""
    shown = []
    for row, turns, own in zip(table.to_dict("records"), interviews, effects, strict=True):
        tags: list[list[str]] = [[] for _ in turns]
        scores = []
        for item, (name, top) in enumerate(zip(names, top_turns(own), strict=True)):
            scores.append({"name": name, "score": row[name], "turns": [index + 1 for index in top]})
            for index in top:
                tags[index].append(f"{name} {'+' if own[index, item] > 0 else '−'}")
        marked = [
            {"text": turn.text, "role": turn.role, "tags": found} for turn, found in zip(turns, tags, strict=True)
        ]
        shown.append({"id": row["id"], "total": row[TOTAL], "scores": scores, "turns": marked})
    return render("evidence.html", title="Evidence for each item", synthetic=synthetic, interviews=shown)
