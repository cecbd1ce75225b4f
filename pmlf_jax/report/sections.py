"""What PMLF's report shows for classes, in order."""

from collections.abc import Iterable

import numpy as np

from pmlf_jax.data.paradigm import MMH_SOURCE
from pmlf_jax.estimators.two_stages import Diagnostics
from pmlf_jax.estimators.variants import FIGURE_6, ablation
from pmlf_jax.report import figures, tables
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.class_metrics import SEVEN
from psych_core.report import classes, methods, sections
from psych_core.report.findings import Findings, SectionMaker, Summaries
from psych_core.report.page import Element, Section, Table

_DEV_SCORES = {"f1": "1 minus dev macro-F1", "log_loss": "dev log loss"}


def linear_note(variant: str, models: Iterable[Fitted]) -> str:
    """What part the linear model has in a variant; empty if it has none."""
    runs = [as_record(Diagnostics, fitted.diagnostics) for fitted in models]
    shares = np.array([own.linear_share for own in runs if own.linear_share is not None])
    if not len(shares):
        return ""
    shares = 1 - shares if runs[0].has_linear_path else shares
    spread = f" (from {min(shares):.0%} to {max(shares):.0%} over its runs)" if len(shares) > 1 else ""
    if runs[0].has_linear_path:
        return (
            f"{variant} has a linear path: its deep layers only add to a linear model on clip statistics. The dev "
            f"rows gave them {shares.mean():.0%} of their full weight{spread}."
        )
    return (
        f"{variant} is a blend, and {shares.mean():.0%} of it is linear{spread}: that share of its logits comes "
        "from a linear model on clip statistics."
    )


def _result(findings: Findings) -> Section:
    """Leads with macro-F1 and each class's recall, since accuracy hides a small class."""
    recalls = {f"recall/{name}": f"recall {name}" for name in findings.folder.truth.columns}
    return sections.result(findings, {"macro_f1": "macro-F1"} | recalls | {"accuracy": "accuracy"})


def _classes(findings: Findings) -> Section:
    results, summaries = findings.results, findings.summaries()
    variant = results.reported
    seven = Table("table3", "The paper's seven metrics.", sections.metric_table(summaries, SEVEN), "Table 3")
    confusion = figures.confusion(results.targets(variant), summaries[variant], variant)
    return Section("Classes", [seven, confusion, *tables.comorbid(results)])


def _ablations(findings: Findings) -> Section:
    summaries = findings.summaries()

    def shown_in(where: str) -> Summaries:
        return {name: summaries[name] for name in ablation(where, list(summaries))}

    elements: list[Element] = []
    if chosen := shown_in("Table 4"):
        elements.append(
            Table("table4", "Retrained without each task.", sections.metric_table(chosen, SEVEN), "Table 4")
        )
    if chosen := shown_in("Figure 4"):
        caption = "Retrained on some modalities: a is audio, v the face, and t text."
        elements.append(figures.ablation("figure4", caption, chosen, "Figure 4"))
    if chosen := shown_in("Figure 5"):
        elements.append(figures.ablation("figure5", "Retrained without some of the modules.", chosen, "Figure 5"))
    return Section("Ablations", elements)


def _sweep(findings: Findings) -> Section:
    is_over_classes = any(entry.startswith("classes") for entry in findings.folder.config.sweep)
    return sections.sweep(findings, "Table 5" if is_over_classes else "")


def _published(findings: Findings) -> Section:
    is_mmh = findings.folder.manifest["source"] == MMH_SOURCE
    return Section("Published figures", [tables.published()] if is_mmh else [])


def _missing(findings: Findings) -> Section:
    """Shows how the result falls without each modality and task, if the described variant recorded that."""
    results = findings.results
    diagnostics = (as_record(Diagnostics, fitted.diagnostics) for fitted in findings.models(results.described))
    views = [of_run.views for of_run in diagnostics if of_run.views is not None]
    return Section("Missing at prediction", [tables.missing(results, findings.facts, views)] if views else [])


def _inside(findings: Findings) -> Section:
    """Shows the learning curves of the described variant, and its first run's features."""
    results = findings.results
    variant = results.described
    run, splits = next(iter(results.by_variant[variant].items()))
    elements: list[Element] = []
    if findings.model(variant, run).history:
        histories = [fitted.history for fitted in findings.models(variant)]
        dev_score = _DEV_SCORES[findings.folder.config.model.select_by]
        elements.append(sections.learning_curves(histories, f"Stage 2 of {variant}'s runs.", dev_score))
    features = {}
    for name in (variant, *(contrasted + split_name(variant)[1] for contrasted in FIGURE_6)):
        if run in results.by_variant.get(name, ()):
            features[name] = as_record(Diagnostics, findings.model(name, run).diagnostics).features
    if features[variant] is not None:
        truth = np.concatenate([predictions.truth for predictions in splits.values()])
        elements.append(figures.embeddings(features, truth, results.targets(variant)))
    return Section("Inside the model", elements)


def _corpus(findings: Findings) -> Section:
    return Section("The corpus", [tables.corpus(findings.results.examples, findings.folder.truth)])


SECTIONS: tuple[SectionMaker, ...] = (
    _result,
    sections.comparisons,
    sections.differences,
    _classes,
    *classes.VALIDITY_SECTIONS,
    _ablations,
    _sweep,
    methods.tuning,
    _published,
    classes.uncertainty,
    _missing,
    sections.subgroups_and_confounds,
    _inside,
    _corpus,
    methods.methods,
    sections.provenance,
)
