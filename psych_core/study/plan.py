"""Plans an experiment: reads and checks its corpus, splits it, and lists the runs to fit."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from psych_core.config import EncoderConfig, SpeechConfig
from psych_core.data import statement
from psych_core.data.people import settled_folds, with_people
from psych_core.data.splits import Run, final_fold, make_folds
from psych_core.encoders.checkpoint import Checkpoint
from psych_core.encoders.languages import ONE_LANGUAGE, encoder_for, languages_of
from psych_core.encoders.names import NameMask
from psych_core.errors import InputError, require
from psych_core.estimators.interface import Corpus, UsesEncoders
from psych_core.estimators.registry import Registry
from psych_core.estimators.sweeps import Arm, arms
from psych_core.evaluation.conformal import Conformal
from psych_core.runs.identity import RunIdentity
from psych_core.runtime.cache import Fingerprint
from psych_core.runtime.progress import say
from psych_core.study import contents_checks
from psych_core.study.contents import joining_copies
from psych_core.study.fitting import Job, settings_for


def with_people_settled(corpus: Any, config: Any) -> tuple[Any, Any]:
    """Returns the corpus with its copies joined and the config with its folds, or refuses what cannot be split."""
    if config.data.join_copies:
        corpus = dataclasses.replace(corpus, examples=joining_copies(corpus))
    corpus.check(max(config.folds, 0) or config.hold_out == "sites")
    return corpus, config.replace({"folds": settled_folds(corpus.examples, config)})


def with_encoder_settled(corpus: Corpus, config: Any) -> tuple[Any, list[str]]:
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


def with_names_hidden(corpus: Corpus, config: Any, languages: list[str]) -> Corpus:
    """Returns the corpus with rare words that look like names hidden from the text encoder."""
    words = corpus.words_by_example()
    if not (config.data.hide_names and any(words)):
        return corpus
    return corpus.with_name_mask(NameMask.of(words, corpus.examples.people.tolist(), languages))


class Plan:
    """A config with its corpus read, checked and split. Nothing is written.

    Attributes:
        config: The config, with its folds and its encoder settled.
        corpus: The corpus of the first arm.
        folds: Every seed's folds, without the one of the final model.
        languages: The languages of the corpus's text.
    """

    def __init__(self, registry: Registry, config: Any, read: Callable[[Any], Corpus]) -> None:
        self._registry = registry
        self._read = read
        for variant in config.variants:
            self._registry.check(variant)
        corpus = read(arms(config)[0].config)
        self._variants = self._registry.variants(config, corpus)
        with statement.warning_before_a_refusal(corpus.examples.account):
            self.corpus, config = with_people_settled(corpus, config)
            self.folds = make_folds(self.corpus.examples.for_splitting(), config)
        config, self.languages = with_encoder_settled(corpus, config)
        self.config = config
        self._arms = arms(config)
        self.corpus = with_names_hidden(self.corpus, self._arms[0].config, self.languages)
        Conformal.of(config.uncertainty, self.corpus.examples.table()).check(self.folds)
        self._final = [final_fold(self.corpus.examples.for_splitting(), config)] if config.final else []

        self._facts: dict[str, Any] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._encoders: set[EncoderConfig | SpeechConfig] = set()
        for arm, corpus, jobs in self._arms_with_runs():
            self._facts[arm.suffix] = corpus.facts()
            self._fingerprints[arm.suffix] = corpus.examples.fingerprint
            for estimator in self._with_encoders(jobs):
                self._encoders |= set(estimator.encoders(corpus))

    def prepare(self, embed: bool) -> str:
        """Downloads the encoders, and returns the corpus's summary. `embed` also fills the caches for every arm."""
        try:
            self._revisions()
        except InputError as error:
            say(f"Warning: {error}")
        for _, corpus, jobs in self._arms_with_runs() if embed else ():
            for estimator in self._with_encoders(jobs):
                estimator.embed(corpus)
        return self.summary()

    def identity(self) -> RunIdentity:
        """Returns all that decides the experiment's result."""
        return RunIdentity(self.config, self._fingerprints, self._facts, self._revisions())

    def jobs(self) -> Iterator[Job]:
        """Yields the runs to fit, arm by arm."""
        for _, _, jobs in self._arms_with_runs():
            yield from jobs

    def summary(self) -> str:
        """Returns what was read, how it will be tested, and the account of its files and rows."""
        design, quality = self.config.design, contents_checks.quality_summary(self.corpus)
        return "\n  ".join(
            [self.corpus.summary(), *quality, f"testing: {design}", *statement.summary(self.corpus.examples.account)]
        )

    def _revisions(self) -> dict[str, str]:
        """Returns the hash of each encoder's files by its name. An encoder that is used in two ways may have two."""
        revisions: dict[str, str] = {}
        for encoder in sorted(self._encoders, key=repr):
            revision = Checkpoint(encoder).revision
            if revisions.setdefault(encoder.name, revision) != revision:
                revisions[f"{encoder.name} ({revision[:8]})"] = revision
        return revisions

    def _arms_with_runs(self) -> Iterator[tuple[Arm, Corpus, list[Job]]]:
        """Yields each arm of the sweep with its corpus and its jobs.

        An arm's corpus is read only when its turn comes, so that a long sweep never holds more than two. A variant or
        a baseline that does not depend on what is swept is trained once.
        """
        with_baselines, trained_once = set(), set[str]()
        for arm in self._arms:
            corpus: Any = self.corpus if arm is self._arms[0] else self._read(arm.config)
            same_examples = corpus.examples.ids == self.corpus.examples.ids
            require(same_examples, f"sweep: {arm.suffix} changes which examples are read.")
            if corpus is not self.corpus:
                corpus = dataclasses.replace(corpus, examples=with_people(corpus.examples, self.corpus.examples.people))
                corpus = with_names_hidden(corpus, arm.config, self.languages)
            corpus.check(arm.config.folds)
            suffixes = dict.fromkeys(self._registry.variants(arm.config, corpus), arm.suffix)
            for variant in list(suffixes):
                if not arm.suffix or arm.suffix[1:].startswith(self._registry.ignores(variant)):
                    suffixes[variant] = ""
                    if variant in trained_once:
                        del suffixes[variant]
                    trained_once.add(variant)
            baseline_suffix = arm.baseline_suffix(self._registry.baseline_fields)
            if baseline_suffix not in with_baselines:
                with_baselines.add(baseline_suffix)
                possible = (name for name in self._registry.baselines if self._registry.has_baseline(name, arm.config))
                suffixes |= dict.fromkeys(possible, baseline_suffix)
            yield arm, corpus, list(self._jobs(arm, corpus, suffixes))

    def _jobs(self, arm: Arm, corpus: Corpus, suffixes: dict[str, str]) -> Iterator[Job]:
        """Yields a job for each group of variants that train together. `suffixes` has each variant's arm."""
        folds = [fold.restricted(corpus.usable) for fold in (*self.folds, *self._final)]
        enough = all(len(fold.train) >= 2 and len(fold.dev) for fold in folds)
        require(enough, f"sweep: {arm.suffix} leaves a fold without training or dev examples.")
        for variants in self._registry.groups(list(suffixes)):
            yield Job(
                arm.config, corpus, [Run(variant, fold, suffixes[variant]) for fold in folds for variant in variants]
            )

    def _with_encoders(self, jobs: list[Job]) -> Iterator[UsesEncoders]:
        """Yields an estimator for each set of encoders that a job may need, whichever setting `tune` chooses."""
        for job in jobs:
            seen = set()
            for setting in settings_for(job, self._registry):
                estimator = self._registry.estimator(job.runs[0].variant, job.config.replace(setting))
                if not isinstance(estimator, UsesEncoders):
                    continue
                encoders = tuple(estimator.encoders(job.corpus))
                if encoders not in seen:
                    seen.add(encoders)
                    yield estimator

    def place_of(self, run: Run) -> tuple[bool, int, int, int, int]:
        """Returns where a run's rows go in the tables. Models come before baselines, in the config's order."""
        suffixes = ["", *(arm.suffix for arm in self._arms)]
        variants = [*self._variants, *self._registry.baselines]
        fold = self.config.seeds.index(run.fold.seed), run.fold.index
        return run.variant in self._registry.baselines, suffixes.index(run.arm), variants.index(run.variant), *fold
