"""The labelled corpus that every PMLF estimator is given. Its frames are read from disk on demand."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from pmlf_jax.config import Config
from pmlf_jax.data.paradigm import MODALITIES
from pmlf_jax.data.recordings import Recordings
from psych_core.config import SMALLEST_GROUP, EncoderConfig, SpeechConfig
from psych_core.data.examples import Examples
from psych_core.data.owners import text_key
from psych_core.data.people import BRIEF_CHARACTERS
from psych_core.data.scales.labels import Labelled
from psych_core.data.scales.scale import Scale, scale_from_json
from psych_core.data.sentences import sentences
from psych_core.data.splits import Rows
from psych_core.encoders.names import NameMask
from psych_core.encoders.speech import SpeechEncoder
from psych_core.encoders.text import TextEncoder
from psych_core.errors import require
from psych_core.estimators.fitted import Fitted
from psych_core.estimators.predictions import Predictions
from psych_core.files.cells import plain
from psych_core.media.sound import Speech
from psych_core.runtime.cache import digest

_FEWEST_PEOPLE = 3  # A class needs one person each for training, dev and test.
_FEWEST_TO_IDENTIFY = 10  # Two people do not share this many different values by chance.
_STAGE_1 = {
    "given": "Stage 1 aligns faces with the corpus's descriptions.",
    "templates": "Stage 1 aligns faces with templates from their movements, since the corpus has no descriptions.",
    "none": "Stage 1 is skipped: the corpus has neither descriptions of faces nor named action units.",
}


@dataclass(frozen=True)
class Facts:
    """What a run folder records of its training corpus, in order to check new input and interpret the outputs.

    Attributes:
        classes: The classes, in the order of the model's outputs.
        tasks: The tasks of the paradigm.
        modalities: The modalities that any clip had.
        widths: The number of features of each modality that came as frames, and not as words.
        face_names: The names of the facial features, if they had names.
        descriptions: Where stage 1's descriptions came from: `given`, `templates` or `none`.
        comorbid: Whether any example had several classes.
        multi_label: Whether each class gets a separate probability.
        voice_names: The names of the voice features, if they had names.
        scale: The rating scale, if its scores are predicted in place of classes.
        modality_sets: The sets of modalities that the training examples had, such as `face+audio`.
        name_mask: What hides names from the text encoder, if anything does.
        feature_names: The columns of the user's table that are features.
    """

    classes: tuple[str, ...]
    tasks: tuple[str, ...]
    modalities: tuple[str, ...]
    widths: dict[str, int]
    face_names: tuple[str, ...]
    descriptions: str
    comorbid: bool
    multi_label: bool
    voice_names: tuple[str, ...] | None = None
    scale: Scale | None = None
    modality_sets: tuple[str, ...] | None = None
    name_mask: NameMask | None = None
    feature_names: tuple[str, ...] | None = None

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Facts":
        """Rebuilds the facts from their entry in a run folder's `manifest.json`."""
        fields: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in content.items()}
        fields["name_mask"] = NameMask.from_json(content.get("name_mask"))
        fields["scale"] = content.get("scale") and scale_from_json(content["scale"])
        return cls(**fields)


@dataclass(frozen=True, eq=False)
class Corpus:
    """A corpus of clips, with each example's classes.

    Attributes:
        name: The corpus's name in messages.
        examples: The examples' ids, people, splits and subgroups.
        classes: The names of the classes.
        labels: Which classes each example has.
        tasks: The names of the tasks.
        face_names: The names of the facial features, if they have names.
        recordings: The clips' frames, without those that need a pretrained encoder, which `features` adds.
        owner: The example of every clip, including the clips that only stage 1 uses.
        words: What was said in each clip.
        descriptions: The description of each clip's face, which is stage 1's target.
        description_kind: Where the descriptions came from: `given`, `templates` or `none`. It is empty for a trained
            model's input, which has no stage 1.
        voice_names: The names of the voice features, if they have names.
        sounds: Each clip's recording, or None if its voice is not given as a recording.
        multi_label: Whether each class gets a separate probability.
        whole: The corpus before the config's `classes` were chosen from it.
        name_mask: What hides names from the text encoder, if anything does.
        table: Each example's features from the columns `data.feature_columns`, with NaN for an empty cell.
        trained_modalities: For a trained model's input, the modalities that the model knows.
    """

    name: str
    examples: Examples
    classes: tuple[str, ...]
    labels: Bool[np.ndarray, "examples classes"]
    tasks: tuple[str, ...]
    face_names: tuple[str, ...]
    recordings: Recordings
    owner: Int[np.ndarray, "clips"]
    words: Sequence[str]
    descriptions: Sequence[str]
    description_kind: str
    voice_names: tuple[str, ...] = ()
    sounds: Sequence[Speech | None] = ()
    multi_label: bool = False
    whole: "Corpus | None" = None
    name_mask: NameMask | None = None
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    trained_modalities: tuple[str, ...] = ()
    _embedded: dict[Any, Recordings] = field(default_factory=dict, init=False, repr=False)

    @property
    def modalities(self) -> tuple[str, ...]:
        """The modalities that any clip has."""
        present = {*self.recordings.moments, "text" if any(self.words) else ""}
        return tuple(name for name in MODALITIES if name in present)

    @property
    def is_a_table(self) -> bool:
        """Whether the corpus has no clips, and only a table of features."""
        return not len(self.owner)

    @property
    def usable(self) -> Bool[np.ndarray, "examples"]:
        """A mask of the examples that have content, and either one of the chosen classes or no label at all.

        The content is a clip or, in a corpus without any, a feature in the table.
        """
        has_content = np.isin(np.arange(len(self.labels)), self.owner)
        if self.is_a_table:
            has_content = self.table.notna().any(axis=1).to_numpy()
        return np.asarray(has_content & (self.labels.any(1) | ~(self.whole or self).labels.any(1)))

    def of_classes(self, names: Sequence[str], multi_label: bool) -> "Corpus":
        """Returns the corpus with only the named classes, or with all of them if none is named.

        `multi_label` takes effect only if some example has several of those classes.
        """
        keys = [plain(name) for name in self.classes]
        for name in names:
            require(plain(name) in keys, f"classes: no class is named {name}. There are {', '.join(self.classes)}.")
        is_chosen = np.array([not names or key in map(plain, names) for key in keys], bool)
        classes = tuple(np.array(self.classes)[is_chosen].tolist())
        labels = self.labels[:, is_chosen]
        multi_label = multi_label and bool((labels.sum(1) > 1).any())
        return dataclasses.replace(self, classes=classes, labels=labels, multi_label=multi_label, whole=self)

    def encoders(self, config: Config) -> list[EncoderConfig | SpeechConfig]:
        """Returns the configs of the pretrained encoders that `features` needs for this corpus."""
        text: list[EncoderConfig | SpeechConfig] = [config.encoder] if any(self.words) else []
        return [*text, config.speech] if config.uses_speech and "audio" in self.modalities else text

    def features(self, config: Config) -> Recordings:
        """Returns the recordings with the features that pretrained encoders compute.

        Each sentence of a clip becomes one frame of text, and the config's speech encoder, if any, replaces the MFCCs.
        The frames are shuffled if `model.shuffle_frames` is set.
        """
        encoders = self.encoders(config)
        key = *encoders, config.precision
        if key not in self._embedded:
            recordings = self.recordings
            if config.speech in encoders:
                recordings = self._with_speech(recordings, config)
            if config.encoder in encoders:
                recordings = recordings.with_modality("text", self.sentence_vectors(config).__getitem__)
            self._embedded[key] = recordings
        return self._embedded[key].shuffled() if config.model.shuffle_frames else self._embedded[key]

    def check(self, folds: int) -> None:
        """Raises InputError if there are fewer than two classes, or if a class is too small to train on."""
        require(len(self.classes) > 1, f"{self.name}: the labels must name at least two classes.")
        table = self.examples.for_splitting()
        uses_corpus_split = (table.split != "").any() and not folds
        for name, members in zip(self.classes, self.labels.T, strict=True):
            place = self.examples.identities[members.argmax()].place
            people = table.person[members].nunique()
            if uses_corpus_split:
                require((table.split[members] == "train").any(), f"{place}: the class {name} has no training example.")
            else:
                require(
                    people >= _FEWEST_PEOPLE,
                    f"{place}: the class {name} is too small to split: {people} people, of {_FEWEST_PEOPLE} needed.",
                )

    def summary(self) -> str:
        """Returns a few lines for the user on the examples, classes, clips and tasks that were read."""
        sizes = Counter(filter(None, self.examples.strata))
        clips = f"{len(self.owner):,} clips with {', '.join(self.modalities)}; tasks: {', '.join(self.tasks)}"
        lines = [
            self.examples.summary("example", "seconds recorded"),
            *(["classes: " + ", ".join(f"{count} {name}" for name, count in sizes.most_common())] if sizes else []),
            *([] if self.is_a_table else [clips]),
            *([_STAGE_1[self.description_kind]] if self.description_kind else []),
        ]
        return "\n  ".join(lines)

    def turns_table(self) -> pd.DataFrame:
        """Returns `turns.csv`, which has a row for each clip with its task, its usable frames and its words."""
        table = pd.DataFrame({"id": np.array(self.examples.ids)[self.owner]})
        table["task"] = np.array(self.tasks)[self.recordings.task]
        table["clip"] = table.groupby(["id", "task"]).cumcount() + 1
        for name, moments in self.recordings.moments.items():
            table[f"{name}_frames"], table[f"{name}_frames_used"] = moments.length, moments.usable
        return table.assign(text=self.words, description=self.descriptions)

    def structure(self) -> pd.DataFrame:
        """Returns each example's duration, its number of clips of each task and modality, and which of those it has."""
        recordings, counts = self.recordings, {}
        for modality, has in self._clips_with().items():
            for number, task in enumerate(self.tasks):
                owners = recordings.example[has & (recordings.task == number) & (recordings.example >= 0)]
                counts[f"{modality} in {task}"] = np.bincount(owners, minlength=recordings.examples)
        table = pd.DataFrame(counts)
        return np.log1p(table.assign(seconds=self.examples.lengths)).join((table > 0).add_prefix("has "))

    def recording_means(self) -> pd.DataFrame:
        """Returns the mean and SD of each face and voice feature, averaged over clips, and the table's features."""
        tables = [self.table.reindex(range(self.recordings.examples))]
        for moments in (moments for name, moments in self.recordings.moments.items() if name != "text"):
            clips = (moments.usable > 0) & (self.recordings.example >= 0)
            by_clip = pd.DataFrame(np.hstack([moments.mean, moments.deviation])[clips])
            tables.append(by_clip.groupby(self.recordings.example[clips]).mean())
        return pd.concat(tables, axis=1, ignore_index=True)

    def facts(self) -> Facts:
        """Returns what a run folder must record of this corpus for predicting and reporting."""
        return Facts(
            classes=self.classes,
            tasks=self.tasks,
            modalities=self.modalities,
            widths=self.recordings.widths,
            face_names=self.face_names,
            descriptions=self.description_kind,
            comorbid=bool((self.labels.sum(1) > 1).any()),
            multi_label=self.multi_label,
            voice_names=self.voice_names,
            modality_sets=self._trained_modality_sets(),
            name_mask=self.name_mask,
            feature_names=tuple(self.table),
        )

    def truth(self) -> Predictions:
        """Returns every example's true classes, including the classes that the config did not choose."""
        whole = self.whole or self
        truth = _truth(whole.labels)
        return Predictions(np.array(self.examples.ids), whole.classes, truth, truth)

    def content_hashes(self) -> list[str]:
        """Returns a hash of each example's content, which ignores the order and the tasks of its clips.

        A clip is hashed by its mean features, or by its words if it has no frames.
        """
        by_example: list[list[str]] = [[] for _ in self.examples.ids]
        for clip, example in enumerate(self.recordings.example.tolist()):
            means = [
                stats.mean[clip].round(3).tolist() for stats in self.recordings.moments.values() if stats.usable[clip]
            ]
            if example >= 0:
                by_example[example].append(digest(means or self.words[clip]))
        for example, values in enumerate(self.table.to_numpy().tolist() if self.is_a_table else ()):
            by_example[example].append(digest(values))
        return [digest(sorted(clips))[:16] for clips in by_example]

    def words_by_example(self) -> list[str]:
        """Returns the words of each example's clips as one text."""
        by_example: list[list[str]] = [[] for _ in self.examples.identities]
        for example, words in zip(self.owner.tolist(), self.words, strict=True):
            if example >= 0 and words:
                by_example[example].append(words)
        return ["\n".join(clips) for clips in by_example]

    def texts_to_embed(self, config: Config) -> list[str]:
        """Returns the examples' words, and the corpus's own descriptions unless those have another encoder."""
        embeds_descriptions = self.description_kind == "given" and not config.model.description_encoder
        return [*self.words_by_example(), *(self.descriptions if embeds_descriptions else ())]

    def with_name_mask(self, mask: NameMask | None) -> "Corpus":
        """Returns the corpus whose words reach an encoder through that mask."""
        return dataclasses.replace(self, name_mask=mask)

    def is_brief(self) -> Bool[np.ndarray, "examples"]:
        """Marks the examples that have no recording, and only a sentence or two, or only a few features."""
        if self.is_a_table:
            return (self.table.nunique(axis=1) < _FEWEST_TO_IDENTIFY).to_numpy()
        has_frames = np.zeros(self.recordings.examples, bool)
        for moments in self.recordings.moments.values():
            has_frames |= self._examples_with(moments.usable > 0)
        return ~has_frames & np.array([len(words) < BRIEF_CHARACTERS for words in self.words_by_example()])

    def modality_sets(self) -> list[str]:
        """Returns the modalities that each example has, as a name such as `face+audio`."""
        clips_with = self._clips_with()
        has = {name: self._examples_with(clips_with[name]) for name in MODALITIES if name in clips_with}
        return ["+".join(name for name in has if has[name][row]) for row in range(self.recordings.examples)]

    def _clips_with(self) -> dict[str, Bool[np.ndarray, "clips"]]:
        """Returns a mask of the clips that have each modality."""
        with_frames = {name: moments.usable > 0 for name, moments in self.recordings.moments.items()}
        return {"text": np.array([bool(words) for words in self.words], bool)} | with_frames

    def _examples_with(self, clips: Bool[np.ndarray, "clips"]) -> Bool[np.ndarray, "examples"]:
        """Returns a mask of the examples that have any of the marked clips."""
        return np.isin(np.arange(self.recordings.examples), self.recordings.example[clips])

    def _trained_modality_sets(self) -> tuple[str, ...]:
        """Returns the sets of modalities, such as `face+audio`, that a model of this corpus counts as trained on.

        A set counts if it is the commonest, or if enough people outside the corpus's own test split have it.
        """
        table = self.examples.for_splitting().assign(modalities=self.modality_sets())
        people = table[table.labelled & self.usable & (table.split != "test")].groupby("modalities").person.nunique()
        return tuple(people.index[people >= min(SMALLEST_GROUP, max(people, default=0))])

    def labelled(self, rows: Rows) -> Labelled | None:
        """Returns None, because a corpus of classes has no item scores."""
        return None

    def predictions(self, fitted: Fitted, rows: Rows, values: Float[np.ndarray, "rows classes"]) -> Predictions:
        """Pairs a model's class probabilities for some examples with those examples' ids and true classes."""
        return Predictions(np.array(self.examples.ids)[rows], self.classes, _truth(self.labels[rows]), values)

    def sentence_vectors(self, config: Config) -> list[Float[np.ndarray, "_ features"]]:
        """Returns the embeddings of each clip's sentences."""
        by_clip = [list(map(self.name_mask or str, sentences(words))) for words in self.words]
        keys: dict[int, list[str]] = defaultdict(list)
        for example, clip in zip(self.owner.tolist(), by_clip, strict=True):
            keys[example] += map(text_key, clip)
        self.examples.note_owners({example: keys[example] for example in keys if example >= 0})
        rows, texts = pd.factorize(np.array([sentence for clip in by_clip for sentence in clip], object))
        vectors = TextEncoder(config.encoder, config.precision)(texts.tolist())
        return np.split(vectors[rows], np.cumsum([len(clip) for clip in by_clip])[:-1])

    def _with_speech(self, recordings: Recordings, config: Config) -> Recordings:
        """Returns the recordings with the speech encoder's frames in place of the MFCCs."""
        files = {clip: self.sounds[clip] for clip in np.flatnonzero(recordings.moments["audio"].usable).tolist()}
        require(all(files.values()), f"speech.name needs recordings, and {self.name} gives a voice as ready features.")
        frames = SpeechEncoder(config.speech, config.precision)(list(filter(None, files.values())))
        places = {clip: place for place, clip in enumerate(files)}
        no_frames = np.zeros((0, frames.width), np.float32)
        return recordings.with_modality("audio", lambda clip: frames[places[clip]] if clip in places else no_frames)


def _truth(labels: Bool[np.ndarray, "examples classes"]) -> Float[np.ndarray, "examples classes"]:
    """Returns the labels as 0 and 1, with a row of NaN for each example that has no label."""
    return np.where(labels.any(1, keepdims=True), labels, np.nan)
