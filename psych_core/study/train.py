"""The verbs `prepare` and `train`: from a config to a finished run folder."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from psych_core.config import STACKED
from psych_core.config.fields import dotted
from psych_core.data.examples import DEMO
from psych_core.data.splits import FINAL, SPLITS, Fold, Run, run_name
from psych_core.data.statement import files_table
from psych_core.errors import InputError, require
from psych_core.estimators.predictions import COLUMNS, Predictions
from psych_core.estimators.thresholds import THRESHOLDS
from psych_core.evaluation.results import STATISTICS_VERSION
from psych_core.files.outputs import Output
from psych_core.files.writing import absolute, as_csv, make_private, write_csv, write_json
from psych_core.runs import checksums
from psych_core.runs.folder import CONTENTS, MEASURES
from psych_core.runs.identity import locked, stored_fields
from psych_core.runs.old_formats import defaults as old_defaults
from psych_core.runs.old_formats import tables as old_tables
from psych_core.runtime import hosts
from psych_core.runtime.devices import profiled
from psych_core.runtime.progress import say
from psych_core.study import contents_checks, validity
from psych_core.study.fitting import Fitter
from psych_core.study.method import MethodSpec
from psych_core.study.plan import Plan
from psych_core.study.reporting import write_report
from psych_core.study.study import Study

FittedRuns = list[tuple[Run, Predictions | None]]  # Each run's held-out predictions, or None if it failed.


def prepare(method: MethodSpec, config: Any, embed: bool, output: str | Path | None) -> str:
    """Reads and checks the corpus, and returns its summary. A server is contacted only with `embed`."""
    require(not (output and Path(output).is_file()), f"output: {output} is a file. Name a folder.")
    destination = Output(output, "prepare", [config.data.path]) if output else None
    names_a_server = bool(dotted(config).get("rater.endpoint"))
    plan = _plan(method, config, None, complete=embed or not names_a_server)
    if destination:
        tables = {"files.csv": files_table(plan.corpus.examples.account), "turns.csv": plan.corpus.turns_table()}
        synthetic = {"synthetic": True} if plan.corpus.examples.source == DEMO else {}
        destination.write_folder({name: as_csv(table.assign(**synthetic)) for name, table in tables.items()})
        say(f"Wrote files.csv and turns.csv to {destination.path}. They hold ids and transcript text.")
    return plan.prepare(embed)


def train(
    method: MethodSpec, config: Any, frame: pd.DataFrame | None, workdir: str | Path | None, profile: bool
) -> Study:
    """Runs an experiment. A folder that an earlier release started goes on under that release's defaults."""
    folders = [absolute(workdir)] if workdir else sorted(absolute("runs").glob(f"{config.method}-*"))
    for path in folders:
        earlier = old_defaults.as_started(config, stored_fields(path))
        if earlier == config:
            continue
        plan = _plan(method, earlier, frame) if workdir else _plan_if_it_matches(method, earlier, frame, path)
        if plan:
            say(f"{path} was started by an earlier release and keeps its defaults. A new --workdir gets today's.")
            return _run(method, plan, path, profile)
    return _run(method, _plan(method, config, frame), absolute(workdir) if workdir else None, profile)


def _plan(method: MethodSpec, config: Any, frame: pd.DataFrame | None, complete: bool = True) -> Plan:
    """Reads the corpus and plans the runs. Without `complete`, no server is asked for ratings."""

    def read(arm_config: Any) -> Any:
        corpus = method.read(arm_config, frame)
        return method.complete(corpus, arm_config) if complete else corpus

    return Plan(method.registry, config, read)


def _plan_if_it_matches(method: MethodSpec, config: Any, frame: pd.DataFrame | None, path: epath.Path) -> Plan | None:
    """Returns the plan of a config if the folder at `path` holds that very experiment, and otherwise None."""
    with contextlib.suppress(InputError):
        folder = method.open_folder(path)
        if folder.config.essentials() == config.essentials():
            plan = _plan(method, config, frame)
            return None if plan.identity().differences(folder) else plan
    return None


def _run(method: MethodSpec, plan: Plan, path: epath.Path | None, profile: bool) -> Study:
    """Fits what the folder lacks and writes the outputs. A finished folder is left untouched."""
    say(plan.summary())
    identity = plan.identity()
    path = path or identity.default_workdir(method.open_folder)
    if identity.has_started(method.open_folder, path):
        study = Study(method, method.open_folder(path))
        if _is_finished(study, plan):
            say(f"{path} is finished already.")
            if study.folder.stored_figures.get("statistics_version") != STATISTICS_VERSION:
                say(f"Its report is outdated. Write it again with: python -m launch.report --workdir={path}")
            return study

    say(f"Run folder: {path}")
    with locked(path):
        identity.has_started(method.open_folder, path)  # Another process may have come first.
        hosts.wait_for_all()
        if hosts.is_writer():
            checksums.forget(path)
            identity.start(path, plan.corpus.examples, plan.languages)
        hosts.wait_for_all()
        started = Study(method, method.open_folder(path))
        fitter = Fitter(method.registry, plan.config, started.folder.store, started.outcome())
        training_data = validity.TrainingData(method)
        with profiled(path / "profile") if profile else contextlib.nullcontext():
            fitted = sorted(fitter(training_data.noting(plan.jobs())), key=lambda pair: plan.place_of(pair[0]))
        if hosts.is_writer():
            if profile:
                make_private(path / "profile")
            _write_outputs(started, plan, fitted, fitter, training_data)
        hosts.wait_for_all()
    return Study(method, method.open_folder(path))


def _is_finished(study: Study, plan: Plan) -> bool:
    """Tells whether every output and every model is whole."""
    folder = study.folder
    rows_by_table = {name: len(table) for name, table in _corpus_tables(plan).items()}
    if not old_tables.outputs_are_whole(folder.path, folder.manifest, rows_by_table):
        return False
    final = [(0, FINAL)] if plan.config.final else []
    for variant in study.stored_variants:
        if not all(
            folder.store.find_model(run_name(variant, *run)) for run in (*study.trained.by_variant[variant], *final)
        ):
            return False
    return True


def _write_outputs(
    started: Study, plan: Plan, fitted: FittedRuns, fitter: Fitter, training_data: validity.TrainingData
) -> None:
    """Writes a run folder's tables, metrics and report, once all of its models are fitted."""
    corpus, method, path = plan.corpus, started.method, started.folder.path
    notes = corpus.examples.account.notes
    tables, tuned = _corpus_tables(plan), fitter.tuned
    blind_rows, not_run = validity.blind_baselines(method, plan, tables["splits.csv"])
    learned = {
        "blind": list(blind_rows.variant.unique()),
        "checks": [check._asdict() for check in (*not_run, *validity.checks_of_content(plan))],
        "familiar": {"summaries": training_data.summaries, "of_variant": training_data.of_variant},
        "usual_quality": contents_checks.usual_quality(corpus),
        "failed": [run.name for run, predictions in fitted if predictions is None],
        "tuned": {run.name: tuned[run.name] for run, _ in fitted if run.name in tuned},
        "visits": [note.removeprefix("visits: ") for note in notes if note.startswith("visits: ")],
        "analysed": int((corpus.usable & np.array(corpus.examples.labelled)).sum()),
    }
    write_json(path / "manifest.json", started.folder.manifest | learned)
    rows = [_rows(run, predictions) for run, predictions in fitted if predictions and run.fold.index != FINAL]
    if {STACKED, "measures"} & {run.variant for run, _ in fitted}:
        tables[MEASURES] = pd.DataFrame({"id": corpus.examples.ids}).join(method.measures(corpus, plan.config))
    if not started.folder.scale:
        tables[THRESHOLDS] = _thresholds(fitted, fitter.thresholds)
    tables |= {
        "predictions.csv": pd.concat([*rows, blind_rows], ignore_index=True),
        CONTENTS: pd.DataFrame({"id": corpus.examples.ids, "hash": corpus.content_hashes()}),
    }
    for name, table in tables.items():
        write_csv(path / name, table)
    study = Study(method, method.open_folder(path))
    write_json(path / "metrics.json", study.computed_figures())
    checksums.record(path, [*tables, "metrics.json"])
    write_report(study)


def _corpus_tables(plan: Plan) -> dict[str, pd.DataFrame]:
    """Returns the run folder's tables that describe the corpus and its splits, by file name."""
    examples = plan.corpus.examples
    return {
        "splits.csv": _splits(plan.folds, np.array(examples.ids)),
        "examples.csv": examples.table(),
        "labels.csv": plan.corpus.truth().long().drop(columns="prediction"),
    }


def _rows(run: Run, predictions: Predictions) -> pd.DataFrame:
    """Returns one run's rows of `predictions.csv`."""
    fold = run.fold
    sizes = [len(getattr(fold, split)) * len(predictions.targets) for split in SPLITS[1:]]
    table = predictions.long().assign(
        variant=run.variant + run.arm, seed=fold.seed, fold=fold.index, split=np.repeat(SPLITS[1:], sizes)
    )
    return table[list(COLUMNS)]


def _thresholds(fitted: FittedRuns, by_run: dict[str, list[float]]) -> pd.DataFrame:
    """Returns the table `thresholds.csv`, in which the fold of a final model is -1."""
    rows = []
    for run, predictions in fitted:
        place = run.variant + run.arm, run.fold.seed, -1 if run.fold.index == FINAL else run.fold.index
        rows += (
            [(*place, *pair) for pair in zip(predictions.targets, by_run[run.name], strict=True)] if predictions else []
        )
    return pd.DataFrame(rows, columns=["variant", "seed", "fold", "target", "threshold"])


def _splits(folds: Sequence[Fold], ids: np.ndarray) -> pd.DataFrame:
    """Returns the table `splits.csv`, which has each example's split in each fold."""
    return pd.concat(
        pd.DataFrame({"seed": fold.seed, "fold": fold.index, "id": ids[getattr(fold, split)], "split": split})
        for fold in folds
        for split in SPLITS
    )
