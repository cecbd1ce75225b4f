"""Recognises an example or a person: among the copies in a corpus, and among the people of a new one."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from psych_core.data.examples import Examples
from psych_core.data.people import stock_answers, with_copies_joined
from psych_core.errors import require
from psych_core.estimators.interface import Corpus
from psych_core.files.cells import id_key
from psych_core.runtime.cache import digest
from psych_core.study.serving import training_examples
from psych_core.study.study import Study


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


def was_trained_on(study: Study, variant: str, corpus: Corpus, other_people: bool) -> np.ndarray:
    """Marks all examples of the people whom a model was developed on, known by their content, id or person.

    An export has nothing of its people, and so knows only its training corpus as a whole, which is refused.
    """
    folder, hashes = study.folder, corpus.content_hashes()
    if folder.is_export:
        require(
            folder.manifest.get("corpus_hash") != corpus_hash(hashes),
            f"input: this is the corpus that {folder.path} was trained on, so its errors here would be far too small.",
        )
        return np.zeros(len(hashes), bool)
    trained, people = training_examples(study, variant), corpus.examples.people
    is_known = np.zeros(len(hashes), bool)
    if folder.contents is not None:
        trained_hashes = folder.contents.hash[folder.contents.id.isin(trained.id)]
        is_known |= pd.Index(hashes).isin(trained_hashes) & may_be_copies(corpus, hashes)
    if not other_people:
        is_known |= _has_a_known_name(corpus.examples, trained, folder.manifest["ids_are_rows"])
    return np.isin(people, people[is_known])


def _has_a_known_name(examples: Examples, trained: pd.DataFrame, trained_ids_are_rows: bool) -> np.ndarray:
    """Marks the examples whose person or id is also among the training examples.

    Without a column of people the id stands for the person, unless it is only the number of a row.
    """
    people, ids = pd.Series(examples.people), pd.Series(examples.ids).map(id_key)
    trained_ids = trained.id.map(id_key)
    trained_people = trained.person[trained.person != trained_ids] if trained_ids_are_rows else trained.person
    is_known = people.isin(trained_people)
    if examples.is_numbered:
        is_known &= people != ids
    elif not trained_ids_are_rows:
        both_name_people = (people != ids) & (trained.person != trained_ids).any()
        is_known |= ids.isin(trained_ids) & ~both_name_people
    return np.asarray(is_known)
