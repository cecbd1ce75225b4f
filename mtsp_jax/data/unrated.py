"""Tells the user how the interviews that a language model did not rate differ from the others."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float

from mtsp_jax.data.corpus import Corpus
from psych_core.data.scales.scale import Scale
from psych_core.evaluation.totals import rounded, whole_true_totals
from psych_core.runtime.progress import say


def warn_of_left_out(corpus: Corpus, causes: Mapping[int, str]) -> None:
    """Prints why some interviews have no answer, and compares their labels with those of the others.

    A content filter refuses talk of self-harm, so the interviews that fail may be those of the sickest people. The
    comparison can rest on one person, so it goes to the terminal and never into a report.

    Args:
        corpus: The interviews, before any is left out.
        causes: The kind of failure of each interview that is left out, by its row.
    """
    if not causes:
        return
    counts = "; ".join(f"{count:,} {cause}" for cause, count in Counter(causes.values()).most_common())
    warning = (
        f"Warning: {len(causes):,} of {corpus.usable.sum():,} interviews have no answer from the language model, and "
        f"are left out ({counts})."
    )
    totals = whole_true_totals(np.c_[corpus.scores, corpus.totals], corpus.scale)
    is_left_out = np.isin(np.arange(len(totals)), list(causes))
    has_total = corpus.usable & np.isfinite(totals)
    if (has_total & is_left_out).any() and (has_total & ~is_left_out).any():
        left_out, kept = (_described(totals, has_total & rows, corpus.scale) for rows in (is_left_out, ~is_left_out))
        warning += (
            f"\nLabels of those left out: {left_out}.\nLabels of the others: {kept}.\n"
            "If these differ, the results do not hold for people like those who were left out."
        )
    say(warning)


def _described(totals: Float[np.ndarray, "interviews"], rows: Bool[np.ndarray, "interviews"], scale: Scale) -> str:
    """Returns the mean of some interviews' totals, and the share of them that reach the scale's cut-off."""
    description = f"a mean total of {totals[rows].mean():.1f} in {rows.sum():,} interviews"
    if scale.cutoff is None:
        return description
    return f"{description}, with {np.mean(rounded(totals[rows]) >= scale.cutoff):.0%} at {scale.cutoff:g} or more"
