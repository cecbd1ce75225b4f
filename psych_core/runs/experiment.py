"""From a config to a finished run folder, for either method."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from etils import epath

from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data.people import settled_folds, with_people
from psych_core.data.splits import FINAL, SPLITS, Fold, Run, final_fold, make_folds, run_name
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.languages import ONE_LANGUAGE, encoder_for, languages_of
from psych_core.encoders.names import NameMask
from psych_core.errors import InputError, require
from psych_core.evaluation.conformal import Conformal
from psych_core.evaluation.predictions import COLUMNS, Predictions
from psych_core.evaluation.results import STATISTICS_VERSION
from psych_core.files.writing import absolute, make_private, write_csv, write_json
from psych_core.runs import checksums
from psych_core.runs.contents import CONTENTS, joining_copies
from psych_core.runs.estimator import Corpus, UsesEncoders
from psych_core.runs.fitting import Fitter, Job, settings_for
from psych_core.runs.folder import RunFolder
from psych_core.runs.identity import RunIdentity, locked, stored_config
from psych_core.runs.manifest import read_json
from psych_core.runs.store import ModelStore
from psych_core.runs.sweeps import Arm, arms
from psych_core.runtime import hosts
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.devices import profiled
from psych_core.runtime.progress import say

F = TypeVar("F", bound=RunFolder)


def train(
    kind: type[F], config: Any, read: Callable[[Any], Corpus], workdir: str | Path | None, profile: bool = False
) -> F:
    """Runs an experiment. A folder that an earlier release started goes on under that release's defaults."""
    folders = [absolute(workdir)] if workdir else sorted(absolute("runs").glob(f"{config.method}-*"))
    for path in folders:
        earlier = config.as_started(stored_config(path))
        if earlier == config:
            continue
        plan = Plan(kind, earlier, read) if workdir else _plan_if_it_matches(kind, earlier, read, path)
        if plan:
            say(f"{path} was started by an earlier release and keeps its defaults. A new --workdir gets today's.")
            return plan.run(path, profile)
    return Plan(kind, config, read).run(workdir, profile)


def _plan_if_it_matches(
    kind: type[F], config: Any, read: Callable[[Any], Corpus], path: epath.Path
) -> "Plan[F] | None":
    with contextlib.suppress(InputError):
        if kind(path).config.essentials() == config.essentials():
            plan = Plan(kind, config, read)
            return None if plan.identity().differences(kind(path)) else plan
    return None


def with_people_settled(corpus: Any, config: Any) -> tuple[Any, Any]:
    """Returns the corpus with its copies joined and the config with its folds, or refuses what cannot be split."""
    if config.data.join_copies:
        corpus = dataclasses.replace(corpus, examples=joining_copies(corpus))
    corpus.check(max(config.folds, 0))
    return corpus, config.replace({"folds": settled_folds(corpus.examples, config)})


def _with_encoder_settled(corpus: Corpus, config: Any) -> tuple[Any, list[str]]:
    """Returns the config with an encoder for the corpus's languages, unless the user named one, and those languages."""
    preferred = config.encoder.model
    languages = languages_of(corpus.texts_to_embed(config))
    fitting = encoder_for(languages, preferred)
    if config.encoder.is_chosen_by_language:
        if languages:
            say(f"The text's language is {' and '.join(languages)}, so its encoder is {fitting}.")
        return config.with_encoder(fitting), languages
    if fitting != preferred and preferred in ONE_LANGUAGE:
        say(f"Warning: the encoder {preferred} was not made for {' and '.join(languages)}. {fitting} was.")
    return config, languages


class Plan(Generic[F]):
    """A config with its corpus read, checked and split. `kind` is the method's run folder, and `read` its reader."""

    def __init__(self, kind: type[F], config: Any, read: Callable[[Any], Corpus]) -> None:
        self._kind = kind
        self._registry = kind._registry
        self._read = read
        for variant in config.variants:
            self._registry.check(variant)
        corpus = read(arms(config)[0].config)
        self._variants = self._registry.variants(config, corpus)
        self._corpus, config = with_people_settled(corpus, config)
        config, self._languages = _with_encoder_settled(corpus, config)
        self._config = config
        self._arms = arms(config)
        self._corpus = self._with_names_hidden(self._corpus, self._arms[0].config)
        self._folds = make_folds(self._corpus.examples.for_splitting(), config)
        Conformal.of(config.uncertainty, self._corpus.examples.table()).check(self._folds)
        self._final = [final_fold(self._corpus.examples.for_splitting(), config)] if config.final else []

        self._facts: dict[str, Any] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._encoders: set[EncoderConfig | SpeechConfig] = set()
        for arm, corpus, jobs in self._arms_with_runs():
            self._facts[arm.suffix] = corpus.facts()
            self._fingerprints[arm.suffix] = corpus.examples.fingerprint
            for estimator in self._with_encoders(jobs):
                self._encoders |= set(estimator.encoders(corpus))

    def prepare(self, embed: bool) -> str:
        """Fetches the encoders, and gives the corpus's summary. `embed` also fills the caches for every arm."""
        try:
            self._revisions()
        except InputError as error:
            say(f"Warning: {error}")
        for _, corpus, jobs in self._arms_with_runs() if embed else ():
            for estimator in self._with_encoders(jobs):
                estimator.embed(corpus)
        return self._summary()

    def identity(self) -> RunIdentity:
        """Returns all that decides the experiment's result."""
        return RunIdentity(self._config, self._fingerprints, self._facts, self._revisions())

    def _with_names_hidden(self, corpus: Corpus, config: Any) -> Corpus:
        words = corpus.words_by_example()
        if not (config.data.hide_names and any(words)):
            return corpus
        return corpus.with_name_mask(NameMask.of(words, corpus.examples.people.tolist(), self._languages))

    def _summary(self) -> str:
        folds = self._config.folds
        design = f"{folds}-fold cross-validation by person" if folds else "one split"
        return f"{self._corpus.summary()}\n  testing: {design}"

    def run(self, workdir: str | Path | epath.Path | None, profile: bool = False) -> F:
        """Fits what `workdir` lacks and writes the outputs. A finished folder is left untouched."""
        kind, config = self._kind, self._config
        say(self._summary())
        identity = self.identity()
        path = absolute(workdir) if workdir else identity.default_workdir(kind)
        if identity.has_started(kind, path) and self._is_finished(kind(path)):
            say(f"{path} is finished already.")
            if read_json(path / "metrics.json").get("statistics_version") != STATISTICS_VERSION:
                say(f"Its report is outdated. Write it again with: python -m launch.report --workdir={path}")
            return kind(path)

        say(f"Run folder: {path}")
        with locked(path):
            identity.has_started(kind, path)  # Another process may have come first.
            hosts.wait_for_all()
            if hosts.is_writer():
                checksums.forget(path)
                identity.start(path, self._corpus.examples, self._languages)
            hosts.wait_for_all()
            store = ModelStore(path, config.checkpoint_seconds, kind(path)._upgrade)
            fitter = Fitter(self._registry, config, store, kind(path)._scorer())
            with profiled(path / "profile") if profile else contextlib.nullcontext():
                fitted = list(fitter(job for _, _, jobs in self._arms_with_runs() for job in jobs))
            if hosts.is_writer():
                if profile:
                    make_private(path / "profile")
                self._write(path, sorted(fitted, key=lambda pair: self._place(pair[0])), fitter.tuned)
            hosts.wait_for_all()
        return kind(path)

    def _revisions(self) -> dict[str, str]:
        """Each encoder's hash by its name. One that is used in two ways may have two."""
        revisions: dict[str, str] = {}
        for encoder in sorted(self._encoders, key=repr):
            revision = Checkpoint(encoder).revision
            if revisions.setdefault(encoder.name, revision) != revision:
                revisions[f"{encoder.name} ({revision[:8]})"] = revision
        return revisions

    def _arms_with_runs(self) -> Iterator[tuple[Arm, Corpus, list[Job]]]:
        """One arm at a time, so that a long sweep needs the memory of two."""
        with_references, trained_once = set(), set[str]()
        for arm in self._arms:
            corpus: Any = self._corpus if arm is self._arms[0] else self._read(arm.config)
            same_examples = corpus.examples.ids == self._corpus.examples.ids
            require(same_examples, f"sweep: {arm.suffix} changes which examples are read.")
            if corpus is not self._corpus:
                corpus = dataclasses.replace(
                    corpus, examples=with_people(corpus.examples, self._corpus.examples.people)
                )
                corpus = self._with_names_hidden(corpus, arm.config)
            corpus.check(arm.config.folds)
            suffixes = dict.fromkeys(self._registry.variants(arm.config, corpus), arm.suffix)
            for variant in list(suffixes):
                if not arm.suffix or arm.suffix[1:].startswith(self._registry.ignores(variant)):
                    suffixes[variant] = ""
                    if variant in trained_once:
                        del suffixes[variant]
                    trained_once.add(variant)
            reference_suffix = arm.reference_suffix(self._registry.reference_fields)
            if reference_suffix not in with_references:
                with_references.add(reference_suffix)
                possible = (
                    name for name in self._registry.references if self._registry.has_reference(name, arm.config)
                )
                suffixes |= dict.fromkeys(possible, reference_suffix)
            yield arm, corpus, list(self._jobs(arm, corpus, suffixes))

    def _jobs(self, arm: Arm, corpus: Corpus, suffixes: dict[str, str]) -> Iterator[Job]:
        folds = [fold.restricted(corpus.usable) for fold in (*self._folds, *self._final)]
        enough = all(len(fold.train) >= 2 and len(fold.dev) for fold in folds)
        require(enough, f"sweep: {arm.suffix} leaves a fold without training or dev examples.")
        for variants in self._registry.groups(list(suffixes)):
            yield Job(
                arm.config, corpus, [Run(variant, fold, suffixes[variant]) for fold in folds for variant in variants]
            )

    def _with_encoders(self, jobs: list[Job]) -> Iterator[UsesEncoders]:
        """Of the estimators of every setting that `tune` may choose, one for each set of encoders."""
        for job in jobs:
            seen = set()
            for setting in settings_for(job, self._registry):
                estimator = self._registry.estimator(job.runs[0].variant, job.config.replace(setting))
                if isinstance(estimator, UsesEncoders) and (own := tuple(estimator.encoders(job.corpus))) not in seen:
                    seen.add(own)
                    yield estimator

    def _place(self, run: Run) -> tuple[bool, int, int, int, int]:
        """Models come before references, and each in the order of the sweep and of the config."""
        suffixes = ["", *(arm.suffix for arm in self._arms)]
        variants = [*self._variants, *self._registry.references]
        fold = self._config.seeds.index(run.fold.seed), run.fold.index
        return run.variant in self._registry.references, suffixes.index(run.arm), variants.index(run.variant), *fold

    def _corpus_tables(self) -> dict[str, pd.DataFrame]:
        examples = self._corpus.examples
        return {
            "splits.csv": _splits(self._folds, np.array(examples.ids)),
            "examples.csv": examples.table(),
            "labels.csv": self._corpus.truth().long().drop(columns="prediction"),
        }

    def _write(self, path: epath.Path, fitted: list[tuple[Run, Predictions | None]], tuned: dict[str, Any]) -> None:
        corpus = self._corpus
        found = {
            "failed": [run.name for run, predictions in fitted if predictions is None],
            "tuned": {run.name: tuned[run.name] for run, _ in fitted if run.name in tuned},
            "visits": [note.removeprefix("visits: ") for note in corpus.examples.notes if note.startswith("visits: ")],
            "analysed": int((corpus.usable & np.array(corpus.examples.labelled)).sum()),
        }
        write_json(path / "manifest.json", self._kind(path).manifest | found)
        rows = [_rows(run, predictions) for run, predictions in fitted if predictions and run.fold.index != FINAL]
        tables = self._corpus_tables() | {
            "predictions.csv": pd.concat(rows, ignore_index=True),
            CONTENTS: pd.DataFrame({"id": corpus.examples.ids, "hash": corpus.content_hashes()}),
        }
        for name, table in tables.items():
            write_csv(path / name, table)
        folder = self._kind(path)
        write_json(path / "metrics.json", folder._computed_figures())
        checksums.record(path, [*tables, "metrics.json"])
        folder.report()

    def _is_finished(self, folder: RunFolder) -> bool:
        """Whether every output and every model is whole."""
        is_format_1 = folder.manifest["format_version"] == 1
        if not (self._looks_whole(folder) if is_format_1 else checksums.all_whole(folder.path)):
            return False
        by_variant = folder._trained.by_variant
        final = [(0, FINAL)] if self._final else []
        runs = (run_name(name, *run) for name in folder._stored_variants for run in (*by_variant[name], *final))
        return all(folder._store.find_model(name) for name in runs)

    def _looks_whole(self, folder: RunFolder) -> bool:
        """Format 1 has no checksums, so each output's end is looked at. The last two variants are references."""
        paths = [folder.path / name for name in checksums.OUTPUTS]
        if not all(path.exists() and path.read_bytes().endswith((b"\n", b"</html>")) for path in paths):
            return False
        try:
            *_, last_but_one, last = read_json(folder.path / "metrics.json")["variants"]
            sizes = folder.predictions.groupby(["variant", "seed", "fold"]).size()
            same_rows = all(len(folder._table(name)) == len(table) for name, table in self._corpus_tables().items())
        except InputError:
            return False
        run = self._folds[-1].seed, self._folds[-1].index
        has_report = (folder.path / "report.html").read_bytes().rstrip().endswith(b"</html>")
        return has_report and same_rows and sizes.get((last, *run), 0) == sizes.get((last_but_one, *run))


def _rows(run: Run, predictions: Predictions) -> pd.DataFrame:
    fold = run.fold
    sizes = [len(getattr(fold, split)) * len(predictions.targets) for split in SPLITS[1:]]
    table = predictions.long().assign(
        variant=run.variant + run.arm, seed=fold.seed, fold=fold.index, split=np.repeat(SPLITS[1:], sizes)
    )
    return table[list(COLUMNS)]


def _splits(folds: Sequence[Fold], ids: np.ndarray) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({"seed": fold.seed, "fold": fold.index, "id": ids[getattr(fold, split)], "split": split})
        for fold in folds
        for split in SPLITS
    )
