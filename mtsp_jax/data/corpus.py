"""The corpus that every MTSP estimator receives: interviews as turns, with their scores."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mtsp_jax.data.transcripts.turns import Turn
from psych_core.data.examples import Examples
from psych_core.data.owners import text_key
from psych_core.data.people import BRIEF_CHARACTERS
from psych_core.data.scales.scale import Scale, scale_from_json
from psych_core.encoders.featurizer import Featurizer
from psych_core.encoders.names import NameMask
from psych_core.errors import NoLabels, require
from psych_core.estimators.predictions import ratio
from psych_core.estimators.scored import Scored
from psych_core.runtime.cache import digest, file_digest

WITHOUT_LABELS = "If there are no labels, `python -m launch.annotate score` has a language model rate the interviews."


@dataclass(frozen=True)
class Facts:
    """The facts about a corpus that a run folder stores.

    Attributes:
        scale: The whole scale, so that the run folder does not need the scale's file.
        speakers: Whose turns the models read.
        ratings: A hash of the language model's ratings, or an empty string if there are none.
        rater: A hash of the name of the language model that gave the ratings, if that is known.
        name_mask: The mask that turns pass through before they reach an encoder, if any.
        sounds: A hash of the recordings whose voices are measured, or an empty string if there are none.
    """

    scale: Scale
    speakers: str
    ratings: str = ""
    rater: str | None = None
    name_mask: NameMask | None = None
    sounds: str | None = None

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Facts":
        """Reads the facts from their JSON form in `manifest.json`."""
        scale, mask = scale_from_json(content["scale"]), NameMask.from_json(content.get("name_mask"))
        return cls(
            scale, content["speakers"], content.get("ratings", ""), content.get("rater"), mask, content.get("sounds")
        )


class Citations(NamedTuple):
    """The turns behind a language model's ratings. A turn that is cited earlier or more often weighs more."""

    weights: list[Float[np.ndarray, "_ items"]]
    did_not_come_up: Bool[np.ndarray, "interviews items"]


class Ratings(NamedTuple):
    """A language model's item scores for each interview, with NaN for an item that it did not rate.

    Ratings that were read from a table have no citations.
    """

    scores: Float[np.ndarray, "interviews items"]
    citations: Citations | None = None
    model: str = ""

    @property
    def has(self) -> Bool[np.ndarray, "interviews"]:
        """A mask of the interviews that have a rating for at least one item."""
        return np.isfinite(self.scores).any(1)

    def completed(self, scale: Scale) -> Float[np.ndarray, "interviews items"]:
        """Returns the ratings with each missing item prorated from the interview's rated items.

        The missing item gets the same share of its range as the rated items have of theirs.
        """
        is_rated = np.isfinite(self.scores)
        share = ratio(np.nansum(self.scores - scale.low, 1), is_rated @ scale.span)
        return np.where(is_rated, self.scores, scale.low + np.outer(share, scale.span))


class Embedded(NamedTuple):
    """Interviews whose turns are rows of `vectors`, with their scores in the scale's units."""

    vectors: Float[np.ndarray, "texts features"]
    turns: list[Int[np.ndarray, "_"]]
    scores: Float[np.ndarray, "interviews items"]
    totals: Float[np.ndarray, "interviews"]


@dataclass(frozen=True, eq=False)
class Corpus(Scored):
    """Interviews as lists of turns, with their scores. An unknown score is NaN.

    `turns` holds only the turns of the speakers asked for, so an interview's list may be empty.
    """

    examples: Examples
    scale: Scale
    turns: list[list[Turn]]
    scores: Float[np.ndarray, "interviews items"]
    totals: Float[np.ndarray, "interviews"]
    speakers: str
    ratings: Ratings | None = None
    name_mask: NameMask | None = None
    turns_of_all_speakers: Sequence[Sequence[Turn]] = ()
    sounds: Sequence[tuple[Path, ...]] = ()  # Each interview has the recordings whose voice is measured.

    @property
    def usable(self) -> Bool[np.ndarray, "interviews"]:
        """A mask of the interviews that have a turn and, if the corpus has ratings, a rating.

        All variants are thus trained and tested on the same interviews.
        """
        return np.array([bool(turns) for turns in self.turns]) & (self.ratings.has if self.ratings else True)

    @functools.cached_property
    def texts(self) -> list[str]:
        """The distinct texts of all turns, in order of first appearance."""
        return list(dict.fromkeys(turn.text for turns in self.turns for turn in turns))

    @functools.cached_property
    def _masked_texts(self) -> list[str]:
        """The distinct texts after the name mask, as an encoder receives them.

        Whose text each one is gets recorded, because the cache of embeddings is keyed by these texts.
        """
        masked = dict(zip(self.texts, map(self.name_mask or str, self.texts), strict=True))
        self.examples.note_owners(
            {row: [text_key(masked[turn.text]) for turn in turns] for row, turns in enumerate(self.turns)}
        )
        return list(masked.values())

    def with_name_mask(self, mask: NameMask | None) -> "Corpus":
        """Returns a copy of the corpus whose turns pass through `mask` before they reach an encoder."""
        return dataclasses.replace(self, name_mask=mask)

    def embedded(self, featurizer: Featurizer) -> Embedded:
        """Embeds each distinct text, and returns the interviews with their turns as indices into those vectors."""
        rows = pd.Index(self.texts, object).get_indexer([turn.text for turns in self.turns for turn in turns])
        ends = np.cumsum([len(turns) for turns in self.turns])
        return Embedded(featurizer(self._masked_texts), np.split(rows, ends[:-1]), self.scores, self.totals)

    def check(self, folds: int) -> None:
        """Raises `InputError` if there is no label, or nothing is left of the speaker asked for."""
        if not any(self.examples.labelled):
            raise NoLabels(f"No interview has a score. {WITHOUT_LABELS}")
        require(
            self.usable.any(), f"data.speakers: no turn is the {self.speakers}'s. Check data.{self.speakers}_names."
        )

    def summary(self) -> str:
        """Returns a description of the interviews that were read, to print for the user."""
        return self.examples.summary("interview", "turns in an interview")

    def turns_table(self) -> pd.DataFrame:
        """Returns `turns.csv`, which has every turn as it was read, and says whether the models are given it."""
        rows = []
        for name, turns, given in zip(self.examples.ids, self.turns_of_all_speakers, self.turns, strict=True):
            speakers_given = {(turn.speaker, turn.role) for turn in given}
            for number, turn in enumerate(turns, 1):
                is_given = (turn.speaker, turn.role) in speakers_given
                rows.append((name, number, turn.speaker, turn.role, turn.start, turn.end, is_given, turn.text))
        return pd.DataFrame(rows, columns=["id", "turn", "speaker", "role", "start", "end", "used", "text"])

    def structure(self) -> pd.DataFrame:
        """Returns each interview's number of turns, in all and by role, and its duration if the turns have times."""
        rows = []
        for turns in self.turns:
            times = [time for turn in turns for time in (turn.start, turn.end) if time is not None]
            seconds = {"seconds": max(times) - min(times)} if times else {}
            rows.append({"turns": len(turns), **Counter(f"turns of {turn.role}" for turn in turns), **seconds})
        table = pd.DataFrame(rows)
        return np.log1p(table.fillna(dict.fromkeys(table.filter(like="turns"), 0)))

    def recording_means(self) -> pd.DataFrame:
        """Returns a table without columns, since the models are given only words."""
        return pd.DataFrame()

    def facts(self) -> Facts:
        """Returns the facts about this corpus that a run folder stores for predicting and reporting."""
        sounds = digest([list(map(file_digest, files)) for files in self.sounds]) if any(self.sounds) else ""
        if not self.ratings:
            return Facts(self.scale, self.speakers, name_mask=self.name_mask, sounds=sounds)
        rater = digest(self.ratings.model) if self.ratings.model else None
        return Facts(
            self.scale, self.speakers, digest(self.ratings.scores.round(6).tolist()), rater, self.name_mask, sounds
        )

    def words_by_example(self) -> list[str]:
        """Returns each interview's turns as one text."""
        return ["\n".join(turn.text for turn in turns) for turns in self.turns]

    def texts_to_embed(self, config: Any) -> list[str]:
        """Returns the texts whose languages the encoder has to know."""
        return self.words_by_example()

    def is_brief(self) -> Bool[np.ndarray, "interviews"]:
        """Marks the interviews that are only a sentence or two, which two people may share by chance."""
        return np.array([len(text) < BRIEF_CHARACTERS for text in self.words_by_example()])

    def content_hashes(self) -> list[str]:
        """Returns a hash of each interview's words, which does not depend on how they are cut into turns."""
        return [digest("".join(word for turn in turns for word in turn.text.split()))[:16] for turns in self.turns]
