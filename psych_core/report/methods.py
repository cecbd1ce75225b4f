"""The sections that describe how a study was done: what was tuned, who was left out, and the methods in words."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from psych_core.config import EACH_ID_A_PERSON, ExperimentConfig
from psych_core.data.person_ids import visits_pattern
from psych_core.estimators.sweeps import grid
from psych_core.evaluation.bootstrap import CROSS_VALIDATED_DIFFERENCE_VARIANCE, CROSS_VALIDATED_VARIANCE
from psych_core.evaluation.checks import WARNING, Check
from psych_core.evaluation.outcome import Outcome
from psych_core.evaluation.results import CHOSEN, Results
from psych_core.report.findings import Findings
from psych_core.report.page import Section, Table
from psych_core.report.sections import encoder_names
from psych_core.runs.folder import RunFolder
from psych_core.runs.sharing import shareable_counts

_LEAVES_OUT = re.compile(
    r"(?:files|rows|interviews|transcripts|examples|ids|videos|clips)\b.*(?:dropped|left out|without a face)"
)
INTERVALS = (
    "95% intervals are from 2,000 bootstrap resamples of people, or for proportions are exact ones for the effective "
    "number of people. Differences are paired. Under cross-validation, the bootstrap's variance is multiplied by "
    f"{CROSS_VALIDATED_VARIANCE:g}, and by {CROSS_VALIDATED_DIFFERENCE_VARIANCE:g} for a difference of errors."
)


def tuning(findings: Findings) -> Section:
    """Returns the section that lists the setting chosen in each fold. It is empty if nothing was tuned."""
    rows = []
    for name, setting in findings.folder.manifest["tuned"].items():
        variant, _, run = name.rpartition("/")
        rows.append({"variant": variant, "run": run.replace("-", ", "), **setting})
    caption = (
        "The setting that did best on each fold's development examples, whose results are therefore optimistic. Only "
        "that setting was applied to the fold's test examples."
    )
    return Section("Tuning", [Table("tuning", caption, pd.DataFrame(rows))] if rows else [])


def left_out(counts: Mapping[str, int], read: int, labelled: int, used: int) -> Table:
    """Returns the table of how many examples were left out at each step, and why.

    Args:
        counts: The counts from reading the corpus. Those of records that never became examples are shown.
        read: The number of examples that were read.
        labelled: How many of those have a label.
        used: How many of those were analysed.
    """
    rows = {reason: count for reason, count in shareable_counts(counts).items() if _LEAVES_OUT.search(reason)}
    rows |= {
        "examples read": read,
        "of these, without a label": read - labelled,
        "labelled, but without usable content or in a class that was not selected": labelled - used,
        "examples analysed": used,
    }
    return Table("left_out", "Who was left out, and why.", pd.DataFrame(rows.items(), columns=["step", "count"]))


def methods(findings: Findings) -> Section:
    """Returns the Methods section: a paragraph to adapt for a paper, and the table of who was left out."""
    folder = findings.folder
    labelled = folder.truth.index[folder.truth.notna().any(axis=1)]
    used = folder.manifest["analysed"] or len(labelled.intersection(folder.splits.id))
    flow = left_out(folder.manifest["counts"], len(folder.examples), len(labelled), used)
    results = findings.results
    return Section("Methods", [paragraph(folder, results, results.described, results.outcome, findings.checks), flow])


def paragraph(folder: RunFolder, results: Results, variant: str, outcome: Outcome, checks: Sequence[Check]) -> str:
    """Returns a paragraph that describes the study's methods. Every number in it comes from the run folder."""
    config, manifest = folder.config, folder.manifest
    examples, title = folder.examples, next(iter(results.outcome.headline.values()))
    first_fold = folder.splits[(folder.splits.seed == config.seeds[0]) & (folder.splits.fold == 0)]
    sizes = ", ".join(f"{count:,} {split}" for split, count in Counter(first_fold.split).items())
    person = examples.set_index("id").person[first_fold.id].to_numpy()
    shared = (first_fold.groupby(person).split.nunique() > 1).sum()
    encoders = encoder_names(manifest)
    tuned = f"{len(grid(config))} settings of {' and '.join(grid(config)[0])}"
    was_chosen = len(results.candidates) > 1 and variant == results.described
    reports_the_choice = was_chosen and results.reported == CHOSEN
    sentences = [
        f"We predicted {outcome.description} with the variant {variant} of "
        f"{config.method.upper()}, in "
        f"mtsp-pmlf-jax {manifest['versions'].get('mtsp-pmlf-jax', '')}.",
        f"The corpus ({manifest['source']}) had {len(examples):,} examples of {examples.person.nunique():,} people.",
        *(f"For change over time, {note}." for note in manifest["visits"]),
        f"The pretrained encoders ({', '.join(encoders)}) were frozen." if encoders else "",
        f"We used {config.design}, with {len(config.seeds)} seed(s); the first fold had {sizes} examples.",
        _doubt_about_people(examples, config),
        f"{shared:,} people had examples in more than one of those parts." if shared else "",
        f"Within each fold, the best of {tuned} was chosen on the development examples." if config.tune else "",
        f"It was the best of {len(results.candidates)} variants on the development examples." if was_chosen else "",
        "The reported results are those of making that choice within each fold." if reports_the_choice else "",
        f"The baselines ({', '.join(results.baselines)}) were fitted on the training and development examples.",
        "The model could learn from both too, and neither it nor they from the test examples.",
        f"The main measure was the {title} on the {results.split} split, pooled within a seed and averaged over seeds.",
        INTERVALS,
        f"Conformal prediction aimed at {config.uncertainty.level:.0%} coverage." if config.uncertainty.level else "",
        "A final model was then fitted in the same way on all labelled people." if config.final else "",
        decision_rule(config) if not folder.scale else "",
        *(check.message for check in checks if check.status == WARNING),
    ]
    return " ".join(filter(None, sentences))


def decision_rule(config: Any) -> str:
    """Returns a sentence on how probabilities became a predicted class."""
    rule = config.decision
    if rule.rule == "most_probable":
        return "The predicted class was the most probable one."
    aim = "macro-F1" if rule.rule == "macro_f1" else f"a sensitivity of {rule.sensitivity:.0%} for each diagnosis"
    return f"Decision thresholds were chosen for {aim}, on each fold's training and development examples."


def _doubt_about_people(examples: pd.DataFrame, config: ExperimentConfig) -> str:
    """Returns a warning if each id was treated as a person although ids look like visits, or else an empty string.

    A folder from a release that did not look for visits in ids may have split one person's visits apart.
    """
    takes_ids_for_people = config.data.person_pattern == EACH_ID_A_PERSON and examples.person.is_unique
    if takes_ids_for_people and visits_pattern(examples.id.tolist()):
        return "Each id was treated as a different person, although some ids look like visits of one person."
    return ""
