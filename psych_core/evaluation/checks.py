"""The entries of `checks.json`, each of which says in one sentence whether something casts doubt on a result."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from psych_core.evaluation import blind
from psych_core.evaluation.shortcuts import CONSTANT, Shortcuts

PASSED, WARNING, NOT_RUN = "passed", "warning", "not run"
QUALITY, LANGUAGE, DUPLICATES = "quality", "language", "duplicates"
OF_SHORTCUTS = {
    blind.COVARIATES: "the covariates",
    blind.STRUCTURE: "the number and length of the clips or turns",
    blind.CHANNEL: "the equipment and the background noise",
    blind.INTERVIEWER: "the interviewer's words",
}
_NO_COVARIATES = "No covariate or site is known. Add columns such as age and site, or set data.covariate_columns."
_TOO_OLD = "An earlier release trained this run, and kept too little for this check."


class Check(NamedTuple):
    """A check's name, its status, which is `passed`, `warning` or `not run`, and a sentence that gives the figures."""

    name: str
    status: str
    message: str


def all_checks(shortcuts: Shortcuts, stored: Mapping[str, Check]) -> list[Check]:
    """Returns every check. `stored` has those of the corpus itself, and why any blind baseline was not fitted."""
    checks = []
    for name in (*OF_SHORTCUTS, QUALITY, LANGUAGE, DUPLICATES):
        if name in OF_SHORTCUTS and shortcuts.has(name):
            checks.append(_of_shortcut(shortcuts, name))
        else:
            checks.append(
                stored.get(name) or Check(name, NOT_RUN, _NO_COVARIATES if name == blind.COVARIATES else _TOO_OLD)
            )
    return checks


def _of_shortcut(shortcuts: Shortcuts, name: str) -> Check:
    """Warns if a blind baseline beats the constant and the model does not beat it, or if it is nearly perfect."""
    standings, higher = shortcuts.standings, shortcuts.higher_is_better
    standing, seen = standings[name], OF_SHORTCUTS[name]
    if name == blind.COVARIATES:
        columns = sorted(
            (label for label in shortcuts.columns if label in standings),
            key=lambda label: standings[label].estimate.value,
            reverse=higher,
        )
        names = [shortcuts.columns[label] for label in columns]
        seen = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if math.isnan(standing.estimate.value):
        return Check(name, NOT_RUN, "No fold has test examples of two classes, so no AUC can be worked out.")
    figure = f"Knowing only {seen} gives {'an AUC' if higher else 'a mean error'} of {standing.estimate.value:.2f}"
    if name == blind.INTERVIEWER and blind.PARTICIPANT in standings:
        figure += f" (the participant's words give {standings[blind.PARTICIPANT].estimate.value:.2f})"
    model, guessing = f"{shortcuts.model.value:.2f}", f"guessing ({standings[CONSTANT].estimate.value:.2f})"
    if standing.is_nearly_perfect:
        doubt = f"which is so nearly perfect that the model's {model} may owe nothing to the illness"
        return Check(name, WARNING, f"{figure}, {doubt}.")
    if standing.over_constant.verdict(higher) != "better":
        return Check(name, PASSED, f"{figure}, which is not shown to beat {guessing}. The model has {model}.")
    if standing.of_model.verdict(higher) == "better":
        return Check(name, PASSED, f"{figure}, and the model's {model} is better than that beyond chance.")
    return Check(
        name, WARNING, f"{figure}, which beats {guessing}, and the model's {model} is not shown to add to that."
    )
