"""Finds who speaks when on one microphone.

The segmenter finds speech and changes of speaker in each window of 10 s, but numbers the speakers anew each time. Each
speaker's speech there is cut into short stretches, whose embeddings link the windows. Where an embedding says little,
the segmenter's opinion on which stretches are one voice decides, also from further windows that lie across the first.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.sparse
from etils import epy
from jaxtyping import Float, Int
from sklearn.preprocessing import normalize

from psych_core.media.sound import RATE
from psych_core.speech import onnx_models
from psych_core.speech.onnx_models import FIRST_FRAME_START, FRAME_SAMPLES, WINDOW_SAMPLES, OnnxModel
from psych_core.speech.segments import Segment, in_order_of_speaking, joined

with epy.lazy_imports():
    from sklearn import cluster

_FRAME_SECONDS = FRAME_SAMPLES / RATE
_LONGEST_STRETCH, _SHORTEST_EMBEDDED, _SHORTEST_SEGMENT = 3.0, 0.3, 0.1  # These are seconds.
_LINK_WEIGHT, _ROUNDS = 0.03, 10
_UNBROKEN = 5.0  # A link counts so many times if one stretch runs on into the other.
# Two groups of stretches may be one voice if their mean embeddings have at least the first cosine, and are two voices
# under the second. These values suit CAM++.
_SAME_VOICE, _OTHER_VOICE = 0.68, 0.53
_OTHER_VOICE_TO_OWN = 0.87  # The second cosine must also be under this share of that within the groups.
_LEAST_SECONDS_OF_A_VOICE, _LEAST_SHARE_OF_A_VOICE = 5.0, 0.08


class Stretch(NamedTuple):
    """A few seconds of one voice, with its window's number, its speaker's number there, and any embedding."""

    start: float
    end: float
    window: int
    local_speaker: int
    seconds_alone: float
    embedding: np.ndarray | None


class Parted(NamedTuple):
    """A recording's segments, and whether it seems to hold more voices than were asked for."""

    segments: list[Segment]
    has_more_voices: bool = False


def windows_of(blocks: Iterable[np.ndarray]) -> Iterator[Float[np.ndarray, "_"]]:
    """Cuts sound that arrives in blocks into windows of 10 s. The last may be shorter."""
    pending, count = [], 0
    for block in blocks:
        pending.append(block)
        count += len(block)
        while count >= WINDOW_SAMPLES:
            window, rest = np.split(np.concatenate(pending), [WINDOW_SAMPLES])
            yield window
            pending, count = [rest], len(rest)
    if count:
        yield np.concatenate(pending)


def part(blocks: Iterable[np.ndarray], speakers: int, segmenter: OnnxModel, embedder: OnnxModel) -> Parted:
    """Parts sound at 16 kHz among at most so many speakers, who are named `speaker_1` and so on as they first speak."""
    stretches: list[Stretch] = []
    links: list[tuple[int, int, float]] = []
    previous, first_of_previous = None, 0
    for number, window in enumerate(windows_of(blocks)):
        first, talking = len(stretches), onnx_models.local_speakers(segmenter, window)
        stretches += _stretches(window, talking, number, embedder)
        links += _links(stretches, first, talking, number * WINDOW_SAMPLES / RATE)
        if previous is not None:
            across = np.concatenate([previous[WINDOW_SAMPLES // 2 :], window[: WINDOW_SAMPLES // 2]])
            talking = onnx_models.local_speakers(segmenter, across)
            links += _links(stretches, first_of_previous, talking, (number - 0.5) * WINDOW_SAMPLES / RATE)
        previous, first_of_previous = window, first

    width = next((len(stretch.embedding) for stretch in stretches if stretch.embedding is not None), 0)
    if not width:
        return Parted([])
    vectors = np.array([np.zeros(width) if stretch.embedding is None else stretch.embedding for stretch in stretches])
    seconds = np.array([stretch.seconds_alone for stretch in stretches]) * vectors.any(1)
    first_stretch, second_stretch, strength = np.array(links).reshape(-1, 3).T
    linked = scipy.sparse.csr_matrix(
        (strength, (first_stretch.astype(int), second_stretch.astype(int))), (len(vectors),) * 2
    )
    voices = _voices(vectors, seconds, linked + linked.T, speakers)

    by_voice = [
        Segment(stretch.start, stretch.end, str(voice)) for stretch, voice in zip(stretches, voices, strict=True)
    ]
    segments = [segment for segment in joined(by_voice, 0.1) if segment.end - segment.start >= _SHORTEST_SEGMENT]
    names = {voice: f"speaker_{number}" for number, voice in enumerate(in_order_of_speaking(segments), 1)}
    named = [Segment(round(start, 3), round(end, 3), names[voice]) for start, end, voice in segments]
    return Parted(named, _are_all_distinct(vectors, seconds, _clusters(vectors, seconds, speakers + 1), speakers + 1))


def _stretches(
    window: np.ndarray, talking: Int[np.ndarray, "frames 3"], number: int, embedder: OnnxModel
) -> Iterator[Stretch]:
    """Cuts each speaker's speech in a window into stretches, and embeds the part of each that nobody talks over."""
    for speaker, is_talking in enumerate(talking.T):
        for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(is_talking)[0]) if len(is_talking) else ():
            pieces = int(np.ceil((run.stop - run.start) * _FRAME_SECONDS / _LONGEST_STRETCH))
            for frames in np.array_split(np.arange(run.start, run.stop), pieces):
                single = frames[talking[frames].sum(1) == 1]
                samples = (FIRST_FRAME_START + FRAME_SAMPLES * single[:, None] + np.arange(FRAME_SAMPLES)[None]).ravel()
                seconds = len(single) * _FRAME_SECONDS
                embedding = (
                    onnx_models.voice_embedding(embedder, window[samples]) if seconds >= _SHORTEST_EMBEDDED else None
                )
                start = FIRST_FRAME_START + FRAME_SAMPLES * frames[0] if frames[0] else 0
                end = (
                    FIRST_FRAME_START + FRAME_SAMPLES * (frames[-1] + 1)
                    if frames[-1] + 1 < len(talking)
                    else len(window)
                )
                offset = number * WINDOW_SAMPLES
                yield Stretch(
                    float(offset + start) / RATE, float(offset + end) / RATE, number, speaker, seconds, embedding
                )


def _links(
    stretches: list[Stretch], first: int, talking: Int[np.ndarray, "frames 3"], start: float
) -> Iterator[tuple[int, int, float]]:
    """Yields pairs of stretches from `first` on, with up to 1 if a window hears one voice in them and -1 if two."""
    times = start + (FIRST_FRAME_START + FRAME_SAMPLES * (np.arange(len(talking)) + 0.5)) / RATE
    is_their_window = start % (WINDOW_SAMPLES / RATE) == 0
    shares = {}
    for number, stretch in enumerate(stretches[first:], first):
        heard = talking[(times >= stretch.start) & (times < stretch.end) & (talking.sum(1) == 1)].sum(0)
        if is_their_window:
            shares[number] = np.eye(3)[stretch.local_speaker]
        elif heard.any():
            shares[number] = heard / heard.sum()
    lengths = {number: min(stretches[number].end - stretches[number].start, 1.0) for number in shares}
    for one, other in itertools.combinations(shares, 2):
        weight = _UNBROKEN if stretches[one].end == stretches[other].start else 1.0
        yield one, other, float(2 * shares[one] @ shares[other] - 1) * weight * lengths[one] * lengths[other]


def _voices(
    vectors: np.ndarray, seconds: np.ndarray, linked: scipy.sparse.csr_matrix, most: int
) -> Int[np.ndarray, "stretches"]:
    """Returns each stretch's voice. There are fewer than `most` if two would be as alike as one voice's stretches."""
    for count in range(most, 1, -1):
        voices = _refined(vectors, seconds, linked, _clusters(vectors, seconds, count))
        weights = np.eye(count)[voices] * seconds[:, None]
        if not weights.any(0).all():
            continue
        closest, within = _likeness(vectors, weights)
        if closest < max(_SAME_VOICE, within.min()):
            return voices
    return np.zeros(len(vectors), int)


def _centred(vectors: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Removes what all the embeddings share, which is the room and the microphone."""
    return np.asarray(normalize(vectors - np.average(vectors, 0, seconds)[None]) * (seconds > 0)[:, None])


def _clusters(vectors: np.ndarray, seconds: np.ndarray, count: int) -> Int[np.ndarray, "stretches"]:
    """Groups the stretches by k-means, in which a long stretch counts for much more than a short one."""
    centred = _centred(vectors, seconds)
    if len(np.unique(centred[seconds > 0], axis=0)) < count:
        return np.zeros(len(vectors), int)
    means = cluster.KMeans(count, n_init=10, random_state=0)
    return np.asarray(means.fit(centred, sample_weight=seconds**2).labels_)


def _refined(
    vectors: np.ndarray, seconds: np.ndarray, linked: scipy.sparse.csr_matrix, voices: np.ndarray
) -> np.ndarray:
    """Gives each stretch in turn the voice that its embedding and the stretches linked to it favour."""
    centred, trust = _centred(vectors, seconds), np.minimum(seconds / 2, 1)
    members = np.eye(voices.max() + 1)[voices] * (seconds > 0)[:, None]
    for _ in range(_ROUNDS):
        before = members.copy()
        likeness = centred @ normalize((members * seconds[:, None]).T @ centred).T * trust[:, None]
        for stretch in np.argsort(seconds, kind="stable"):
            row = slice(*linked.indptr[stretch : stretch + 2])
            votes = linked.data[row] @ members[linked.indices[row]]
            members[stretch] = np.arange(members.shape[1]) == (likeness[stretch] + _LINK_WEIGHT * votes).argmax()
        if np.array_equal(members, before):
            break
    return np.asarray(members.argmax(1))


def _are_all_distinct(vectors: np.ndarray, seconds: np.ndarray, voices: np.ndarray, count: int) -> bool:
    """Tells whether each of so many groups has a good deal of speech, and a voice that is clearly its own."""
    weights = np.eye(count)[voices] * (seconds * (seconds >= 1))[:, None]
    if (weights.sum(0) < max(_LEAST_SECONDS_OF_A_VOICE, _LEAST_SHARE_OF_A_VOICE * weights.sum())).any():
        return False
    closest, within = _likeness(vectors, weights)
    return closest < min(_OTHER_VOICE, _OTHER_VOICE_TO_OWN * float(within.mean()))


def _likeness(vectors: np.ndarray, weights: Float[np.ndarray, "stretches groups"]) -> tuple[float, np.ndarray]:
    """Returns the largest cosine between two groups' means, and the mean cosine of the stretches within each group."""
    means = weights.T @ vectors / weights.sum(0)[:, None]
    return float(np.triu(normalize(means) @ normalize(means).T, 1).max()), np.square(means).sum(1)
