"""Knows an example again by what it says or shows, whatever its id."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool

from psych_core.data.examples import Examples
from psych_core.data.people import stock_answers, with_copies_joined
from psych_core.runs.estimator import Corpus
from psych_core.runtime.cache import digest

CONTENTS = "contents.csv"  # In a run folder: a hash of each example's content.


def may_be_copies(corpus: Corpus, hashes: Sequence[str]) -> Bool[np.ndarray, "examples"]:
    """Marks the examples that have some content, and not a stock answer that anybody might give."""
    labels = [str(row) for row in corpus.truth().truth.tolist()]
    has_content = np.asarray(hashes) != digest([])[:16]
    has_content &= np.asarray(hashes) != digest("")[:16]
    return has_content & ~stock_answers(hashes, corpus.examples.people, labels, corpus.is_brief())


def joining_copies(corpus: Corpus) -> Examples:
    """Returns a corpus's examples, in which people with the same content are one person."""
    hashes = corpus.content_hashes()
    return with_copies_joined(corpus.examples, hashes, may_be_copies(corpus, hashes))


def corpus_hash(hashes: Iterable[str]) -> str:
    """Returns one hash of all the examples' content, whatever their order. It tells nothing of any one of them."""
    return digest(sorted(set(hashes)))
