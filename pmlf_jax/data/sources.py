"""Chooses the reader from what a path holds, and opens the prepared corpus."""

import itertools
import json
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmlf_jax.config import ClipDataConfig, Config
from pmlf_jax.data import edaic, mmh
from pmlf_jax.data.corpus import Corpus
from pmlf_jax.data.demo import demo_index
from pmlf_jax.data.entries import Index
from pmlf_jax.data.features.audio import FRAMES_PER_SECOND
from pmlf_jax.data.manifest import open_manifest, read_manifest, with_clips
from pmlf_jax.data.paradigm import MMH_CLASSES, MMH_TASKS, MODALITIES, in_order
from pmlf_jax.data.prepared import frames_of, open_clips
from pmlf_jax.data.recordings import Moments, Recordings
from pmlf_jax.data.scored import ScoredCorpus
from pmlf_jax.data.tasks import ONLY_TASK
from psych_core.config import DEFAULT_DIARIZE, DiarizeConfig
from psych_core.data import daic
from psych_core.data.account import Account
from psych_core.data.examples import MANIFEST, Examples, check_identities
from psych_core.data.folders.names import Known
from psych_core.data.owners import text_key
from psych_core.data.prepared import origin_of
from psych_core.data.scales.scale import Scale, load_scale
from psych_core.data.sentences import sentences
from psych_core.data.statement import warning_before_a_refusal
from psych_core.errors import Problems, require
from psych_core.files.reading import existing
from psych_core.files.tables import FRAME, from_frame
from psych_core.media.sound import Speech
from psych_core.runtime.cache import Fingerprint, digest

_NOTHING_KNOWN = Known()


def read_corpus(config: Config, frame: pd.DataFrame | None = None) -> Corpus:
    """Reads the corpus that a config names, or that `frame` holds, labelled with its classes or a scale's scores."""
    scale = load_scale(config.scale, config.data.encoding) if config.scale else None
    source = config.data.path if frame is None else frame
    corpus = load_corpus(
        source, config.data, config.face_model, Known(classes=config.classes), scale=scale, diarize=config.diarize
    )
    return corpus if scale else corpus.of_classes(config.classes, config.model.multi_label)


def read_unlabelled(config: Config) -> Corpus:
    """Reads the corpus that a config names without its labels, which it need not have."""
    known = Known(classes=config.classes)
    return load_corpus(config.data.path, config.data, config.face_model, known, labelled=False, diarize=config.diarize)


def load_corpus(
    source: str | pd.DataFrame,
    config: ClipDataConfig,
    face_model: str | None = "",
    known: Known = _NOTHING_KNOWN,
    labelled: bool = True,
    scale: Scale | None = None,
    features: Sequence[str] | None = None,
    diarize: DiarizeConfig = DEFAULT_DIARIZE,
) -> Corpus:
    """Reads a corpus with the reader that suits it: MMH, E-DAIC, a manifest, a folder of recordings or the demo.

    Args:
        source: A path, or a manifest as a DataFrame. An empty path gives the synthetic demo.
        config: How the recordings become frames.
        face_model: The path of a Face Landmarker bundle. An empty string means Google's, and None skips faces in
            videos.
        known: The classes that a folder's paths may name. If the corpus is new input for a trained model, it also has
            that model's tasks and layouts.
        labelled: Whether a manifest's labels, splits and descriptions are read.
        scale: The rating scale whose scores are the labels, in place of classes.
        features: The columns that a trained model takes as features. By default, `data.feature_columns` chooses them.
        diarize: How the speakers on one microphone are parted.
    """
    is_demo = isinstance(source, str) and not source and not known.tasks
    path = (
        existing(source, "input" if known.tasks else "data.path") if isinstance(source, str) and not is_demo else None
    )
    account = Account(path)
    with warning_before_a_refusal(account):
        if is_demo:
            index = demo_index(config, scale)
        elif path and (path / mmh.MARK).exists():
            require(not (scale and labelled), "scale: MMH has classes, and no scores.")
            index = mmh.read_mmh(path, config, account)
        elif path and path.is_dir() and not (path / "manifest.csv").exists() and daic.is_edaic(path):
            index = edaic.read_edaic(path, config, account, scale)
        else:
            if path:
                table = open_manifest(path, config, account, known, labelled)
            else:
                table = with_clips(from_frame(source), config, account, known)
            index = read_manifest(table, config, account, face_model, labelled, scale, features, diarize)
        require(
            index.source == MANIFEST or not config.feature_columns or known.tasks,
            f"data.feature_columns: the {index.source} has no table of features. Name yours in data.path.",
        )
        name = source if isinstance(source, str) else FRAME
        is_a_table = config.feature_columns and not index.sources
        corpus = _of_a_table(index, name, account) if is_a_table else _prepared(index, config, diarize, name, account)
    if not is_demo:
        _close(account, index, corpus)
    return ScoredCorpus.of(corpus, scale, index.scores) if scale else corpus


def _close(account: Account, index: Index, corpus: Corpus) -> None:
    """Accounts for the files that no source takes, and checks that the account balances."""
    if index.source == MANIFEST and not account.layouts and corpus.name != FRAME:
        account.add_neighbours()
    account.leave_out_rest("no row of the table names it")
    account.check(corpus.examples.ids)


def _prepared(
    index: Index, config: ClipDataConfig, diarize: DiarizeConfig, corpus_name: str, account: Account
) -> Corpus:
    """Builds the `Corpus` of an index, caching its clips if need be and reading them once for their statistics."""
    require(index.identities or index.problems, f"The {index.source} has no rows.")
    fingerprint, source = open_clips(index, config, diarize, corpus_name, account)
    origin = origin_of(corpus_name, fingerprint)
    if index.table.size:
        fingerprint = Fingerprint(digest([fingerprint.content, _table_hash(index)]))
    moments: dict[str, Moments] = {}
    rows = []
    for clip, record in enumerate(source):
        for name, frames in frames_of(record).items():
            if name not in moments:
                moments[name] = Moments.zeros(len(source), frames.shape[1])
            moments[name].record(clip, frames)
        texts = {name: sys.intern(value.decode()) for name, value in record.items() if isinstance(value, bytes)}
        rows.append(texts | {name: int(record[name]) for name in ("example", "source", "stage_1_only")})
    clips = pd.DataFrame(rows, dtype=object)
    for number in sorted(set(range(len(index.sources))) - set(clips.source)):
        for item, use in index.sources[number].uses:
            account.withdraw(item, use, "its clip has nothing usable")

    tasks = in_order(clips.task, [task.name for task in MMH_TASKS])
    owner = clips.example.to_numpy(int)
    recordings = Recordings(
        examples=len(index.identities),
        tasks=len(tasks),
        example=np.where(clips.stage_1_only.to_numpy(bool), -1, owner),
        task=clips.task.map(tasks.index).to_numpy(int),
        moments={name: moments[name] for name in MODALITIES if name in moments},
        read=lambda clip: frames_of(source[clip]),
    )
    classes, labels, strata = _labels(index)
    examples = Examples(
        source=index.source,
        fingerprint=fingerprint,
        identities=index.identities,
        lengths=_seconds(recordings, config),
        labelled=(labels.any(1) & np.isin(np.arange(len(labels)), owner)).tolist(),
        strata=strata,
        account=account,
        origin=origin,
    )
    keys: dict[int, list[str]] = {row: [] for row in range(len(index.identities))}
    for example, words, description in zip(owner.tolist(), clips.words, clips.description, strict=True):
        keys[example] += map(text_key, [*sentences(words), description])
    sounds: list[Speech | None] = []
    for example, number, spans in zip(owner.tolist(), clips.source, map(json.loads, clips.spans), strict=True):
        file = index.sources[number].sound if number >= 0 else None
        sounds.append(Speech(file, tuple(map(tuple, spans))) if file else None)
        keys[example] += [text_key(speech.key) for speech in sounds[-1:] if speech and speech.spans]
    examples.note_owners(keys)
    if any(clips.description):
        kind = "given"
    elif any(clips.template):
        kind = "templates"
    else:
        kind = "none"
    return Corpus(
        name=corpus_name,
        examples=examples,
        classes=classes,
        labels=labels,
        tasks=tasks,
        face_names=tuple(filter(None, max(clips.face_names).split(","))),
        voice_names=tuple(filter(None, max(clips.voice_names).split(","))),
        sounds=sounds,
        recordings=recordings,
        owner=owner,
        words=clips.words.tolist(),
        descriptions=(clips.description if kind == "given" else clips.template).tolist(),
        description_kind=kind,
        table=index.table,
    )


def _of_a_table(index: Index, corpus_name: str, account: Account) -> Corpus:
    """Builds the `Corpus` of a table of features, which has no clips and needs no cache."""
    require(index.identities or index.problems, f"{corpus_name} has no rows.")
    problems = Problems()
    problems.messages += index.problems
    check_identities(index.identities, problems)
    problems.check()
    is_empty = index.table.isna().all(axis=1).to_numpy()
    empty = itertools.compress(index.identities, is_empty)
    account.leave_out_examples({identity.id: "its example has no feature" for identity in empty})
    classes, labels, strata = _labels(index)
    content = index.identities, index.labels, index.scores, _table_hash(index)
    lengths, labelled = [0.0] * len(labels), (labels.any(1) & ~is_empty).tolist()
    examples = Examples(
        index.source, Fingerprint(digest(content)), index.identities, lengths, labelled, strata, account
    )
    no_clips = np.zeros(0, int)
    recordings = Recordings(len(labels), 1, no_clips, no_clips, {}, lambda clip: {})
    return Corpus(
        corpus_name, examples, classes, labels, (ONLY_TASK,), (), recordings, no_clips, [], [], "", table=index.table
    )


def _labels(index: Index) -> tuple[tuple[str, ...], np.ndarray, list[str]]:
    """Returns the classes, which of them each example has, and each example's stratum."""
    classes = in_order((name for names in index.labels for name in names), [*MMH_CLASSES, *edaic.CLASSES])
    labels = np.array([[name in names for name in classes] for names in index.labels], bool)
    return classes, labels, ["+".join(names) for names in index.labels]


def _table_hash(index: Index) -> str:
    return digest([list(index.table), index.table.to_numpy().tolist()])


def _seconds(recordings: Recordings, config: ClipDataConfig) -> list[float]:
    """Returns the total seconds of each example's clips, assuming that arrays have the usual frame rates."""
    rates = {"face": config.face_rate, "audio": FRAMES_PER_SECOND}
    lengths = [moments.length / rates[name] for name, moments in recordings.moments.items() if name in rates]
    longest = np.max([np.zeros(len(recordings.example)), *lengths], 0)
    return np.bincount(recordings.example + 1, longest, recordings.examples + 1)[1:].round(2).tolist()
