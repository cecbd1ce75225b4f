"""The checklist of TRIPOD+AI (Collins et al., 2024), with the items that a run can answer filled in."""

import pandas as pd

from psych_core.evaluation.checks import WARNING
from psych_core.evaluation.comparison import span
from psych_core.evaluation.subgroups import subgroup_columns
from psych_core.report import methods
from psych_core.report.findings import Findings
from psych_core.report.page import Section, Table
from psych_core.report.sections import encoder_names

# The statement's 27 items, each with what only the authors of a study can supply.
_ITEMS = (
    ("Title", "Name the population and the outcome."),
    ("Abstract", "Summarise the study."),
    ("Background", "Give the clinical context, the intended use and any known inequalities."),
    ("Objectives", "Say whether the study develops a model, tests one, or both."),
    ("Data", "Say where and when the data was collected."),
    ("Participants", "Give the setting, the criteria for inclusion and any treatment."),
    ("Data preparation", ""),
    ("Outcome", "Say who assessed it, when, and whether they were blinded."),
    ("Predictors", "Describe the interview or the recording protocol."),
    ("Sample size", "Say how it was decided."),
    ("Missing data", "Say why data is missing."),
    ("Analysis", ""),
    ("Class imbalance", ""),
    ("Fairness", "Say what was done about any difference."),
    ("Model output", ""),
    ("Training and evaluation data", "Describe how the data of any external test differs."),
    ("Ethical approval", "Name the committee, and describe consent."),
    ("Open science", "Give the funding, conflicts of interest, protocol, registration and data sharing."),
    ("Patient and public involvement", "Describe it, or say that there was none."),
    ("Flow and characteristics of participants", ""),
    ("Model development", ""),
    ("Model specification", "Say how others can get the model."),
    ("Model performance", ""),
    ("Model updating", "Report any recalibration after launch.evaluate."),
    ("Interpretation", "Set the result beside earlier studies."),
    ("Limitations", "Discuss how well the sample stands for the population."),
    ("Use in care", "Say what skills a user needs, and what research comes next."),
)


def checklist(findings: Findings) -> Section:
    """Returns the section with a row for each item, with what the run shows and what is left to the authors."""
    answers = _answers(findings)
    rows = [(f"{number}. {topic}", answers.get(number, ""), task) for number, (topic, task) in enumerate(_ITEMS, 1)]
    caption = "The items of TRIPOD+AI, in short. Use the statement's own checklist for their full wording and parts."
    return Section(
        "TRIPOD+AI checklist",
        [Table("tripod", caption, pd.DataFrame(rows, columns=["item", "from this run", "left to you"]))],
    )


def _answers(findings: Findings) -> dict[int, str]:
    """Returns what the run says on each item that it can answer, by the item's number."""
    folder, results = findings.folder, findings.results
    config, manifest, variant = folder.config, folder.manifest, results.described
    title = next(iter(results.outcome.headline.values()))
    figures = findings.summaries()[results.reported][next(iter(results.outcome.headline))]
    size = f"{len(folder.examples):,} examples of {folder.examples.person.nunique():,} people"
    encoders, subgroups = ", ".join(encoder_names(manifest)), ", ".join(subgroup_columns(folder.examples))
    inputs = ", ".join(getattr(findings.facts, "modalities", ["interview transcripts"]))
    warnings = [check.message for check in findings.checks if check.status == WARNING]
    return {
        5: f"The source was: {manifest['source']}.",
        7: "Every example was read and cleaned in the same way. The section This run counts what was removed.",
        8: f"The model predicts {results.outcome.description}.",
        9: f"The model is given {inputs}." + (f" Its encoders ({encoders}) were frozen." if encoders else ""),
        10: f"The corpus has {size}.",
        11: "Examples without a label or without usable content were left out, as the section Methods counts.",
        12: f"The design was {config.design}, with {len(config.seeds)} seed(s). The main measure was the {title}.",
        13: "No example was resampled. " + ("" if folder.scale else methods.decision_rule(config)),
        14: f"Results are given by {subgroups}." if subgroups else "No subgroup is known, so none was compared.",
        15: "The output is a score for each item, and their total."
        if folder.scale
        else "The output is a probability for each class, and a predicted class.",
        16: "The test examples come from the same corpus as the training examples.",
        20: "See the sections Sample characteristics and Methods.",
        21: f"{manifest['analysed'] or len(folder.examples):,} labelled examples were analysed. See splits.csv.",
        22: f"The model is the variant {variant} of {config.method.upper()}. "
        "config.json has its settings, and launch.export writes its weights.",
        23: f"The {title} was {figures['mean']:.3f}, with a 95% interval of {span(*figures['interval'])}.",
        26: " ".join(warnings) or "No check gave a warning. The model has not been tested on another corpus here.",
        27: "This is a research tool. An empty input, or one that is nothing like the training data, gets no score.",
    }
