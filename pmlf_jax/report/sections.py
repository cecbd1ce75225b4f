"""The sections of PMLF's report when classes are predicted. `SECTIONS` lists them in order."""

from collections.abc import Iterable

import numpy as np

from pmlf_jax.data.paradigm import MMH_SOURCE
from pmlf_jax.estimators.two_stages import Diagnostics
from pmlf_jax.estimators.variants import FIGURE_6, ablation
from pmlf_jax.report import figures, tables
from psych_core.estimators.fitted import Fitted, as_record
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.class_metrics import SEVEN
from psych_core.report import classes, confounds, measures, methods, sections, tripod
from psych_core.report.findings import Findings, SectionMaker, Summaries
from psych_core.report.page import Element, Section, Table

_DEV_SCORES = {"f1": "1 minus dev macro-F1", "log_loss": "dev log loss"}


def linear_note(variant: str, models: Iterable[Fitted]) -> str:
    """Returns sentences on the linear model's part in a variant's runs, or an empty string if it has no part."""
    runs = [as_record(Diagnostics, fitted.diagnostics) for fitted in models]
    shares = np.array([run.linear_share for run in runs if run.linear_share is not None])
    if not len(shares):
        return ""
    shares = 1 - shares if runs[0].has_linear_path else shares
    spread = f" (from {min(shares):.0%} to {max(shares):.0%} over its runs)" if len(shares) > 1 else ""
    if runs[0].has_linear_path:
        return (
            f"{variant} has a linear path: its neural network only adds a correction to a linear model on summary "
            f"statistics of each clip. The correction counts at {shares.mean():.0%} of its full weight{spread}, a "
            "share that was chosen on the development set."
        )
    return (
        f"{variant} is a blend, and {shares.mean():.0%} of it is linear{spread}: that share of its class "
        "scores (logits) comes from a linear model on summary statistics of each clip."
    )


def _result(findings: Findings) -> Section:
    """Returns the main result, which leads with macro-F1 and each class's recall, as accuracy hides a small class."""
    recalls = {f"recall/{name}": f"recall {name}" for name in findings.folder.truth.columns}
    return sections.result(findings, {"macro_f1": "macro-F1"} | recalls | {"accuracy": "accuracy"})


def _classes(findings: Findings) -> Section:
    """Returns the section with the paper's seven metrics, the confusion matrix and the results for comorbidity."""
    results, summaries = findings.results, findings.summaries()
    variant = results.reported
    caption = "Classification performance on the seven metrics that the PMLF paper reports."
    seven = Table("table3", caption, sections.metric_table(summaries, SEVEN), "Table 3")
    confusion = figures.confusion(results.targets(variant), summaries[variant], variant)
    return Section("Classification performance", [seven, confusion, *tables.comorbid(results)])


def _ablations(findings: Findings) -> Section:
    """Returns the section with the paper's Table 4 and Figures 4 and 5, for those ablations that were trained."""
    summaries = findings.summaries()

    def shown_in(where: str) -> Summaries:
        return {name: summaries[name] for name in ablation(where, list(summaries))}

    elements: list[Element] = []
    if chosen := shown_in("Table 4"):
        caption = "Performance when the model is retrained without each recording task."
        elements.append(Table("table4", caption, sections.metric_table(chosen, SEVEN), "Table 4"))
    if chosen := shown_in("Figure 4"):
        caption = "Performance when the model is retrained on some modalities: a is voice, v is face, and t is text."
        elements.append(figures.ablation("figure4", caption, chosen, "Figure 4"))
    if chosen := shown_in("Figure 5"):
        caption = "Performance when the model is retrained without some of its components."
        elements.append(figures.ablation("figure5", caption, chosen, "Figure 5"))
    return Section("Contribution of each task, modality and component", elements)


def _sweep(findings: Findings) -> Section:
    """Returns the section that compares a sweep's arms, which is the paper's Table 5 if the classes are swept."""
    is_over_classes = any(entry.startswith("classes") for entry in findings.folder.config.sweep)
    return sections.sweep(findings, "Table 5" if is_over_classes else "")


def _published(findings: Findings) -> Section:
    """Returns the section with the paper's results, which is empty unless the corpus is MMH."""
    is_mmh = findings.folder.manifest["source"] == MMH_SOURCE
    return Section("Results published in the paper", [tables.published()] if is_mmh else [])


def _missing(findings: Findings) -> Section:
    """Shows how the result falls without each modality and task, if a network recorded that."""
    results = findings.results
    diagnostics = (as_record(Diagnostics, fitted.diagnostics) for fitted in findings.models(findings.network))
    views = [of_run.views for of_run in diagnostics if of_run.views is not None]
    elements = [tables.missing(results, findings.network, findings.facts, views)] if views else []
    return Section("Performance with a missing modality or task", elements)


def _inside(findings: Findings) -> Section:
    """Shows the learning curves of a network, and its first run's features."""
    results = findings.results
    variant = findings.network
    run, splits = next(iter(results.by_variant[variant].items()))
    elements: list[Element] = []
    if findings.model(variant, run).history:
        histories = [fitted.history for fitted in findings.models(variant)]
        dev_score = _DEV_SCORES[findings.folder.config.model.select_by]
        caption = f"Learning curves for each run of {variant} in stage 2, in which the model learns the labels."
        elements.append(sections.learning_curves(histories, caption, dev_score))
    features = {}
    for name in (variant, *(contrasted + split_name(variant)[1] for contrasted in FIGURE_6)):
        if run in results.by_variant.get(name, ()):
            features[name] = as_record(Diagnostics, findings.model(name, run).diagnostics).features
    if features[variant] is not None:
        truth = np.concatenate([predictions.truth for predictions in splits.values()])
        elements.append(figures.embeddings(features, truth, results.targets(variant)))
    return Section("Training and learned features", elements)


def _corpus(findings: Findings) -> Section:
    """Returns the section that describes the sample by class."""
    return Section(
        "Sample characteristics",
        [confounds.characteristics(findings), tables.corpus(findings.results.examples, findings.folder.truth)],
    )


SECTIONS: tuple[SectionMaker, ...] = (
    _result,
    sections.comparisons,
    sections.differences,
    confounds.shortcuts,
    measures.measures,
    measures.sources,
    _classes,
    *classes.VALIDITY_SECTIONS,
    _ablations,
    _sweep,
    methods.tuning,
    _published,
    classes.uncertainty,
    _missing,
    sections.subgroups,
    _inside,
    _corpus,
    methods.methods,
    tripod.checklist,
    sections.provenance,
)
