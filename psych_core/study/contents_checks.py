"""The checks that need a corpus's content and no model: its quality, its languages and its duplicates."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.neighbors import NearestNeighbors

from psych_core.data import traits
from psych_core.encoders.languages import ONE_LANGUAGE, language_of
from psych_core.errors import counted, listed
from psych_core.estimators.interface import Corpus
from psych_core.evaluation.checks import DUPLICATES, LANGUAGE, NOT_RUN, PASSED, QUALITY, WARNING, Check
from psych_core.runtime.progress import say
from psych_core.study.contents import may_be_copies

_MOST_FLAWED, _MOST_IN_OTHER_LANGUAGES = 0.1, 0.05
_PHRASE, _FEWEST_PHRASES, _SHARED_PHRASES = 6, 40, 0.5
_FEWEST_FEATURES, _NEAR_COPY = 20, 0.05  # A near copy is this much closer than the usual nearest recording.
_MEASURES = {
    "speech_seconds": "{:,.1f} seconds of speech",
    "snr_db": "{:.0f} dB above the noise",
    "bandwidth_hz": "a bandwidth of {:,.0f} Hz",
    "share_of_frames_with_the_face": "a face in {:.0%} of the frames",
    "words": "{:,.0f} words",
}


def quality_summary(corpus: Corpus) -> list[str]:
    """Returns lines for the user on the usual quality of the examples, and on those that have a flaw."""
    measures, flaws = _quality(corpus)
    ids = np.array(corpus.examples.ids)
    warnings = [
        f"Warning: {counted(has.sum(), 'example')} with {flaw}: {listed(ids[has.index[has]])}"
        for flaw, has in flaws.items()
        if has.any()
    ]
    return [
        *(f"quality: the median example has {medians}" for medians in filter(None, [_medians(measures)])),
        *warnings,
    ]


def quality(corpus: Corpus) -> Check:
    """Warns if more than a tenth of the examples have a flaw or could not be read."""
    measures, flaws = _quality(corpus)
    unread = len(corpus.examples.account.dropped.keys() & {name.casefold() for name in corpus.examples.ids})
    if not _medians(measures) and not unread:
        return Check(QUALITY, NOT_RUN, "The corpus has only ready features, and no recording or text to measure.")
    flawed, everybody = int(flaws.any(axis=1).sum()) + unread, len(flaws) + unread
    kinds = [f"{count:,} with {flaw}" for flaw, count in flaws.sum().items() if count]
    kinds += [f"{unread:,} that could not be read"] if unread else []
    if flawed > _MOST_FLAWED * everybody:
        return Check(
            QUALITY, WARNING, f"{flawed:,} of {everybody:,} examples are of poor quality ({', '.join(kinds)})."
        )
    return Check(
        QUALITY,
        PASSED,
        f"{flawed:,} of {everybody:,} examples are of poor quality, and the median one has {_medians(measures)}.",
    )


def usual_quality(corpus: Corpus) -> dict[str, Any]:
    """Returns the share of a training corpus that has each flaw, and its usual bandwidth, to judge new input by."""
    measures, flaws = _quality(corpus)
    return {
        "flaws": flaws.mean().round(2).to_dict(),
        "bandwidth_hz": float(np.nan_to_num(measures.bandwidth_hz.quantile(0.1)).round(-2)),
    }


def language(corpus: Corpus, encoder: str) -> Check:
    """Warns if the examples are in several languages, or in one that the text encoder was not made for."""
    texts = [text for text, usable in zip(corpus.words_by_example(), corpus.usable, strict=True) if text and usable]
    languages = Counter(filter(None, map(language_of, texts)))
    if not languages:
        return Check(LANGUAGE, NOT_RUN, "The corpus has no text that is long enough to tell its language.")
    (usual, count), *others = languages.most_common()
    in_others = languages.total() - count
    if ONE_LANGUAGE.get(encoder, usual) != usual:
        return Check(
            LANGUAGE, WARNING, f"The text's language is {usual}, and its encoder knows only {ONE_LANGUAGE[encoder]}."
        )
    if in_others > max(_MOST_IN_OTHER_LANGUAGES * len(texts), 2):
        return Check(
            LANGUAGE,
            WARNING,
            f"{count:,} examples are in the language {usual} and {in_others:,} in others, such as {others[0][0]}, so "
            "the model may tell people apart by their language.",
        )
    return Check(
        LANGUAGE,
        PASSED,
        f"{count:,} of the {languages.total():,} texts whose language is clear have the same one ({usual}).",
    )


def duplicates(corpus: Corpus) -> Check:
    """Warns if different people have the same or nearly the same content, and names them on the terminal."""
    hashes, people, ids = corpus.content_hashes(), corpus.examples.people, corpus.examples.ids
    table = pd.DataFrame({"hash": hashes, "person": people})[may_be_copies(corpus, hashes)]
    copies = int(table.duplicated("hash").sum())
    are_apart = (table.groupby("hash").person.nunique() > 1).any()
    candidates = [*_alike_in_words(corpus.words_by_example()), *_alike_in_features(corpus.recording_means())]
    near = sorted({(a, b) for a, b in candidates if people[a] != people[b] and hashes[a] != hashes[b]})
    if near:
        say(f"Warning: nearly the same content: {listed([f'{ids[a]} and {ids[b]}' for a, b in near])}")
        return Check(
            DUPLICATES,
            WARNING,
            f"In {counted(len(near), 'pair')} of examples, different people have nearly the same content, so the model "
            "may have been tested on what it was trained on.",
        )
    repeats = f"The content of {counted(copies, 'example')} repeats that of another"
    if are_apart:
        return Check(DUPLICATES, WARNING, f"{repeats}, so the model may have been tested on what it was trained on.")
    if copies:
        return Check(DUPLICATES, PASSED, f"{repeats}, and each copy was kept on the same side of every split.")
    return Check(DUPLICATES, PASSED, f"No two of the {len(ids):,} examples are copies or near copies.")


def _quality(corpus: Corpus) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the measures and the flaws of the usable examples. A text is flawed if it is far shorter than most."""
    measures = traits.quality(corpus.examples, corpus.words_by_example())[corpus.usable]
    is_short = measures.words < min(measures.words.median() / 10, 20)
    return measures, traits.flaws(measures).assign(**{"hardly any words": is_short})


def _medians(measures: pd.DataFrame) -> str:
    known = (name for name in _MEASURES if measures[name].notna().any())
    return ", ".join(_MEASURES[name].format(measures[name].median()) for name in known)


def _alike_in_words(texts: list[str]) -> list[tuple[int, int]]:
    """Returns the pairs of texts that share most of their phrases. A phrase of many texts is ignored."""
    phrases = HashingVectorizer(
        token_pattern=r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", ngram_range=(_PHRASE, _PHRASE), n_features=2**24,
        binary=True, norm=None, alternate_sign=False,
    ).transform(texts)  # fmt: skip
    sizes = phrases.getnnz(1)
    columns, place, texts_with = np.unique(phrases.indices, return_inverse=True, return_counts=True)
    rare = scipy.sparse.csr_matrix(((texts_with[place] <= 3) * 1.0, place, phrases.indptr), (len(texts), len(columns)))
    rare.eliminate_zeros()
    shared = scipy.sparse.triu(rare @ rare.T, 1).tocoo()
    shorter = np.minimum(sizes[shared.row], sizes[shared.col])
    is_near = (shorter >= _FEWEST_PHRASES) & (shared.data >= _SHARED_PHRASES * shorter)
    return list(zip(shared.row[is_near].tolist(), shared.col[is_near].tolist(), strict=True))


def _alike_in_features(means: pd.DataFrame) -> list[tuple[int, int]]:
    """Returns the pairs of examples whose recordings are far closer than is usual, as a file saved twice would be."""
    means = means.dropna(how="all")
    means = means.loc[:, means.std() > 0]
    if means.shape[1] < _FEWEST_FEATURES or len(means) < 10:
        return []
    standardised = ((means - means.mean()) / means.std()).fillna(0).to_numpy()
    projected = standardised @ np.random.default_rng(0).normal(size=(means.shape[1], 64))
    distances, nearest = (found[:, 0] for found in NearestNeighbors(n_neighbors=1).fit(projected).kneighbors())
    rows = np.flatnonzero(distances < _NEAR_COPY * np.median(distances))
    return [tuple(sorted(means.index[[row, nearest[row]]])) for row in rows]
