"""`Experiment`, through which Python programs use a finished run folder or an exported model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from etils import epath

from psych_core.study import evaluate, export, predict, reporting
from psych_core.study.evaluate import Evaluation
from psych_core.study.method import Source
from psych_core.study.study import Study


class Experiment:
    """A finished run folder or an exported model, as `train` and `load` return it.

    Attributes:
        path: The folder.
        config: The config that it was trained with.
        manifest: The content of `manifest.json`, such as the library versions and the runs that failed.

    Example:
        >>> import mtsp_jax
        >>> experiment = mtsp_jax.load("runs/demo")
        >>> list(experiment.predictions.columns)
        ['variant', 'seed', 'fold', 'split', 'id', 'target', 'truth', 'prediction']
        >>> sorted(experiment.metrics)
        ['evidence', 'mean', 'median', 'tfidf']
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.path = study.folder.path
        self.config = study.folder.config
        self.manifest = study.folder.manifest

    @property
    def variants(self) -> list[str]:
        """The names of the variants that have a trained model, without the baselines."""
        return self.study.variants

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures by variant, split and metric. Each has `mean`, `sd`, `interval` and `seeds`, or NaN for these."""
        return dict(self.study.figures["variants"])

    @property
    def checks(self) -> list[dict[str, str]]:
        """The entries of `checks.json`, each with a `name`, a `status` and a `message`."""
        return [check._asdict() for check in self.study.stored_checks]

    @property
    def predictions(self) -> pd.DataFrame:
        """The held-out predictions, with a row for each variant, run, example and target. An export has none."""
        return self.study.folder.predictions

    @property
    def splits(self) -> pd.DataFrame:
        """The split that each example was in, for each seed and fold. An export has none."""
        return self.study.folder.splits

    @property
    def examples(self) -> pd.DataFrame:
        """Each example's id, person, length and subgroup columns. An export has none."""
        return self.study.folder.examples

    def summary(self) -> str:
        """Returns the main metrics beside the baselines' as a table for a terminal, and the result in words.

        Example:
            >>> import mtsp_jax
            >>> "total MAE" in mtsp_jax.load("runs/demo").summary()
            True
        """
        return reporting.summary_of(self.study).text()

    def report(self, compare: Sequence[str | Path] = ()) -> epath.Path:
        """Writes `report.html`, its tables and figures, and `metrics.json` again.

        Args:
            compare: Other run folders or tables of predictions, to be compared with this one on the people they share.

        Returns:
            The path of the report.

        Example:
            >>> import mtsp_jax
            >>> mtsp_jax.load("runs/demo").report().name
            'report.html'
        """
        return reporting.write_report(self.study, compare)

    def predict(
        self,
        path: Source | Sequence[str],
        variant: str | None = None,
        *,
        evidence: bool = False,
        page: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Predicts the scores or the class of new people. Nothing of them stays in the caches but a server's answers.

        Args:
            path: A file, a folder or a DataFrame like the training corpus. It needs no labels. For MTSP it may also be
                a list with a transcript for each person.
            variant: The variant or baseline to use. By default it is the one that the report describes.
            evidence: Whether to add columns that show what drove each prediction.
            page: With `evidence` and MTSP, an HTML file to write the transcripts to, with those turns marked.
            overrides: Config fields by dotted name, for input that is laid out in another way than the training corpus.

        Returns:
            A row for each example, with its `id`, a column for each item or class, and then `total` or `label`. The
            column `warning` is empty for an ordinary input. If an input gets no prediction, it says why.

        Raises:
            InputError: If the input cannot be read, or the variant cannot give the evidence that was asked for.

        Example:
            >>> import mtsp_jax
            >>> transcript = "Interviewer: How do you sleep?\\nParticipant: I lie awake for hours, every night."
            >>> scores = mtsp_jax.load("runs/demo").predict([transcript])
            >>> bool(0 <= scores.total[0] <= 24)
            True
        """
        return predict.predict(self.study, path, variant, evidence, page, overrides)

    def evaluate(
        self,
        path: Source,
        output: str | Path | None = None,
        variant: str | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        other_people: bool = False,
    ) -> Evaluation:
        """Tests a variant and its baselines on another labelled corpus, without fitting anything again.

        People whom the model was trained on are left out. They are known by their content, their id or their person.

        Args:
            path: A file, a folder or a DataFrame like the training corpus, with labels.
            output: A folder for the report and the tables. Without it, nothing is written.
            variant: The variant to test. By default it is the one that the report describes.
            overrides: Config fields by dotted name, for input that is laid out in another way than the training corpus.
            other_people: Whether ids that the training corpus also has belong to other people here.

        Returns:
            The predictions and the metrics.

        Raises:
            InputError: If the input cannot be read, or has nobody who is labelled and new to the model.

        Example:
            >>> import mtsp_jax, pandas
            >>> answers = ["I sleep well.", "I am tired all day.", "Nothing is fun any more."]
            >>> site = pandas.DataFrame({"id": ["ann", "bo", "cy"], "text": answers, "total": [1, 9, 15]})
            >>> list(mtsp_jax.load("runs/demo").evaluate(site).metrics)
            ['evidence', 'mean', 'median', 'tfidf']
        """
        return evaluate.evaluate(self.study, path, output, variant, overrides, other_people)

    def export(self, output: str | Path, variant: str | None = None) -> epath.Path:
        """Writes a variant and its baselines to a small folder that can be handed over, and that `load` opens.

        The folder has the weights, summary figures and a model card. It has no ids, labels or text.

        Args:
            output: The new folder.
            variant: The variant to export. By default it is the one that the report describes.

        Returns:
            The path of the folder.

        Raises:
            InputError: If `output` is taken, or the model could give away the data of a few people.

        Example:
            >>> import mtsp_jax
            >>> mtsp_jax.load(mtsp_jax.load("runs/demo").export("demo-model")).variants
            ['evidence']
        """
        return export.export(self.study, output, variant)

    def _repr_html_(self) -> str:
        return reporting.summary_of(self.study).html()
