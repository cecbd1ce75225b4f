"""What PMLF's report shows, in order."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pmlf_jax.data.paradigm import MMH_SOURCE
from pmlf_jax.estimators.logistic import fit_logistic
from pmlf_jax.estimators.two_stages import Diagnostics
from pmlf_jax.estimators.variants import FIGURE_6, ablation
from pmlf_jax.report import figures, tables
from pmlf_jax.report.metrics import SEVEN, probabilities
from psych_core.report import sections, study
from psych_core.report.page import Element, Section, Table
from psych_core.runs.fitted import Fitted, as_record
from psych_core.runs.folder import RunFolder
from psych_core.runs.sweeps import split_name

_DEV_SCORES = {"f1": "1 less dev macro-F1", "log_loss": "dev log loss"}


def report_sections(folder: RunFolder, compare: Sequence[str | Path]) -> Iterator[Section]:
    """Macro-F1 and recall lead, since accuracy hides a small class."""
    results, found = folder._results, sections.summaries(folder)
    recalls = {f"recall/{name}": f"recall {name}" for name in folder._truth.columns}
    titles = {"macro_f1": "macro-F1"} | recalls | {"accuracy": "accuracy"}
    yield sections.result(folder, titles, "Each variant and reference")
    if not results.models:
        return
    variant, reported = results.described, results.reported
    diagnostics = [as_record(Diagnostics, fitted.diagnostics) for fitted in folder._models(variant)]
    yield sections.comparisons(folder, compare)
    yield sections.differences(folder)
    seven = Table("table3", "The paper's seven metrics.", sections.metric_table(found, SEVEN), "Table 3")
    yield Section(
        "Classes",
        [seven, figures.confusion(results.targets(variant), found[reported], reported), *tables.comorbid(results)],
    )
    yield from folder._outcome(variant).sections(results, reported)
    yield Section("Ablations", list(_ablations(found)))
    by_classes = any(entry.startswith("classes") for entry in folder.config.sweep)
    yield sections.sweep(folder, in_paper="Table 5" if by_classes else "")
    yield study.tuning(folder)
    if folder.manifest["source"] == MMH_SOURCE:
        yield Section("Published figures", [tables.published()])
    if folder.config.uncertainty.level:
        yield Section("Uncertainty", list(tables.coverage(results, folder._conformal)))
    if views := [own.views for own in diagnostics if own.views is not None]:
        yield Section("Missing at prediction", [tables.missing(folder, variant, views)])
    yield sections.subgroups(folder, _class_from_confounds, results.targets(variant))
    yield Section("Inside the model", list(_inside(folder, variant)))
    yield Section("The corpus", [tables.corpus(results.examples, folder._truth)])
    yield study.methods(folder)
    yield sections.provenance(folder)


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


def _ablations(found: sections.Summaries) -> Iterator[Element]:
    def shown_in(where: str) -> sections.Summaries:
        return {name: found[name] for name in ablation(where, list(found))}

    if chosen := shown_in("Table 4"):
        yield Table("table4", "Retrained without each task.", sections.metric_table(chosen, SEVEN), "Table 4")
    if chosen := shown_in("Figure 4"):
        caption = "Retrained on some modalities: a is audio, v the face, and t text."
        yield figures.ablation("figure4", caption, chosen, "Figure 4")
    if chosen := shown_in("Figure 5"):
        yield figures.ablation("figure5", "Retrained without some of the modules.", chosen, "Figure 5")


def _inside(folder: RunFolder, variant: str) -> Iterator[Element]:
    """What the first run's diagnostics show, for a model that has any."""
    by_variant = folder._results.by_variant
    run, splits = next(iter(by_variant[variant].items()))
    if folder._model(variant, run).history:
        histories = [fitted.history for fitted in folder._models(variant)]
        yield sections.learning_curves(
            histories, f"Stage 2 of {variant}'s runs.", _DEV_SCORES[folder.config.model.select_by]
        )
    features = {}
    for name in (variant, *(contrasted + split_name(variant)[1] for contrasted in FIGURE_6)):
        if run in by_variant.get(name, ()):
            features[name] = as_record(Diagnostics, folder._model(name, run).diagnostics).features
    if features[variant] is not None:
        truth = np.concatenate([rows.truth for rows in splits.values()])
        yield figures.embeddings(features, truth, folder._results.targets(variant))


def _class_from_confounds(features: np.ndarray, truth: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Balanced, since a model that always answers the largest class would hide a confound."""
    weights, bias = fit_logistic(features, truth == 1, multi_label=False, inverse_penalty=1.0)
    return probabilities(held_out @ weights + bias - np.log(truth.mean(0).clip(1e-3)), multi_label=False)
