"""The report's sections on what differs between the groups, and on what each source of `stacked` contributes."""

import numpy as np
import pandas as pd

from psych_core.config import STACKED
from psych_core.estimators.fitted import as_record
from psych_core.estimators.sources import TITLES
from psych_core.estimators.stacked import StackedModel
from psych_core.estimators.sweeps import split_name
from psych_core.evaluation.effects import FALSE_DISCOVERIES
from psych_core.evaluation.results import Results
from psych_core.evaluation.shortcuts import rank_or_error
from psych_core.measures.dictionary import describe
from psych_core.report import charts
from psych_core.report.findings import Findings
from psych_core.report.page import Element, Figure, Section, estimates_table

_MOST_ROWS, _MOST_DRAWN, _MOST_NAMED = 300, 25, 4


def in_words(findings: Findings) -> str:
    """Names the measures that stand out beyond chance, the clearest first, or says that none does."""
    effects = findings.effects
    found = effects[effects.q <= FALSE_DISCOVERIES]
    if found.empty:
        return f"None of the {effects.measure.nunique():,} measures stands out beyond chance."
    phrases = []
    for row in found[:_MOST_NAMED].itertuples():
        where = (
            "with a higher total" if findings.folder.scale else f"in {row.comparison.replace(' against ', ' than in ')}"
        )
        phrases.append(f"{describe(row.measure).title} is {'higher' if row.adjusted.value > 0 else 'lower'} {where}")
    more = f", and {len(found) - len(phrases):,} more" if len(found) > len(phrases) else ""
    return f"Beyond chance, {'; '.join(phrases)}{more}."


def measures(findings: Findings) -> Section:
    """Returns the section with each measure's effect, as a forest plot and a table."""
    effects, is_scale = findings.effects, bool(findings.folder.scale)
    if effects.empty:
        return Section("Clinical measures")
    covariates = ", ".join(findings.shortcuts.covariates)
    size = "correlation with the total" if is_scale else "difference between the groups in SDs (Cohen's d)"
    adjusted = f", adjusted for {covariates}" if covariates else ""
    shown, rows = effects[:_MOST_ROWS], {}
    for row in shown.itertuples():
        measure = describe(row.measure)
        groups = (
            {}
            if is_scale
            else {"comparison": row.comparison, "first, mean (SD)": row.cases, "second, mean (SD)": row.controls}
        )
        rows[row.Index] = {
            "measure": measure.title, "name": row.measure, "unit": measure.unit, "people": row.people, **groups,
            "effect": row.effect, "adjusted effect": row.adjusted, "q": row.q,
        }  # fmt: skip
    caption = (
        f"Each measure's {size} in all the labelled examples{f', as it is and{adjusted[1:]}' if adjusted else ''}. "
        f"q is the false discovery rate over all {len(effects):,} comparisons. A q of up to {FALSE_DISCOVERIES} "
        "counts as beyond chance."
    )
    caption += f" The {_MOST_ROWS} clearest are shown." if len(effects) > _MOST_ROWS else ""
    plot_caption = (
        f"The {size}{adjusted}, with 95% intervals. Those beyond chance are blue, and the clearest come first."
    )
    elements: list[Element] = [
        in_words(findings),
        Figure("measures", plot_caption, _forest(effects[:_MOST_DRAWN], is_scale)),
        estimates_table("measures", caption, "measure", rows),
    ]
    cautions = (describe(name.partition("_in_")[0]) for name in shown.measure)
    by_title = {measure.title.capitalize(): measure.caution for measure in cautions if measure.caution}
    elements += [" ".join(f"{title}: {caution}" for title, caution in by_title.items())] if by_title else []
    return Section("Clinical measures", elements)


def _forest(effects: pd.DataFrame, is_scale: bool) -> charts.Figure:
    figure, (axes,) = charts.panels(1, height=0.9 + 0.22 * len(effects), width=7)
    for place, row in enumerate(effects.itertuples()):
        colour = charts.COLOURS[0] if row.q <= FALSE_DISCOVERIES else "grey"
        axes.plot(row.adjusted[1:], [place] * 2, "-", row.adjusted.value, place, "o", color=colour)
    labels = [describe(name).title for name in effects.measure]
    if effects.comparison.nunique() > 1:
        labels = [f"{label}, {comparison}" for label, comparison in zip(labels, effects.comparison, strict=True)]
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    one_comparison = f", {effects.comparison.iloc[0]}" if effects.comparison.nunique() == 1 else ""
    axes.set_xlabel("correlation with the total" if is_scale else f"Cohen's d{one_comparison}")
    return figure


def sources(findings: Findings) -> Section:
    """Returns the section with each source's result alone and its weight, which is empty without `stacked`."""
    results = findings.results
    variant = next((name for name in (results.described, *results.models) if split_name(name)[0] == STACKED), None)
    if not variant or not next(findings.models(variant)).by_source:
        return Section("Sources")
    tables, weights = [], []
    for (seed, fold), splits in results.by_variant[variant].items():
        fitted = findings.model(variant, (seed, fold))
        weights.append(as_record(StackedModel, fitted.model).weights)
        ends = np.cumsum([len(predictions.ids) for predictions in splits.values()])
        for name, values in (fitted.by_source or {}).items():
            by_split = dict(zip(splits, np.split(values, ends[:-1]), strict=True))
            if results.split in splits:
                alone = splits[results.split]._replace(prediction=by_split[results.split])
                tables.append(alone.long().assign(variant=name, seed=seed, fold=fold, split=results.split))
    alone_results = Results(pd.concat(tables), results.examples.reset_index(), results.outcome)
    mean_weights = pd.DataFrame(weights).fillna(0).mean()
    rows = {
        TITLES[name]: alone_results.sample(name, results.split).estimates(rank_or_error)
        | {"weight": mean_weights[name]}
        for name in mean_weights.sort_values(ascending=False).index
    }
    rows["all together"] = results.sample(variant).estimates(rank_or_error) | {"weight": mean_weights.sum()}
    caption = (
        f"Each source of {variant} alone on the {results.split} split, and its mean weight. A source that knows little "
        "predicts about the same for everybody, so its weight changes little."
    )
    return Section("Sources", [estimates_table("sources", caption, "source", rows)])
