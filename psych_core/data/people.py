"""Settles who is who before a corpus is split, so that no person and no copy of an example is on both sides."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool

from psych_core.config import CHOOSE_FOLDS, SMALLEST_GROUP, ExperimentConfig
from psych_core.data.examples import DEMO, MANIFEST, OWN_TABLE, SITE, Examples
from psych_core.errors import listed, require

BRIEF_CHARACTERS = 200  # Two people may say the same by chance if it is shorter than this.
_DEFAULT_FOLDS = 5
_PEOPLE_FOR_ONE_SPLIT = 500


def stock_answers(
    hashes: Sequence[str], people: np.ndarray, labels: Sequence[str], is_brief: Bool[np.ndarray, "examples"]
) -> Bool[np.ndarray, "examples"]:
    """Marks the examples whose content others share by chance, such as "I am fine", and not as a copy.

    That takes two of three signs: many people have the content, it is brief, and it comes with different labels.
    `hashes` holds the hash of each example's content.
    """
    by_content = pd.DataFrame({"person": people, "label": labels}).groupby(np.asarray(hashes))
    many_people = by_content.person.transform("nunique").to_numpy() >= SMALLEST_GROUP
    labels_differ = by_content.label.transform("nunique").to_numpy() > 1
    return np.sum([many_people, is_brief, labels_differ], 0) >= 2


def with_copies_joined(
    examples: Examples, hashes: Sequence[str], may_be_copy: Bool[np.ndarray, "examples"]
) -> Examples:
    """Returns the examples with all people who share some content merged into one person, named after the first.

    Args:
        examples: The corpus's examples.
        hashes: The hash of each example's content.
        may_be_copy: Which examples count. The content of any other example joins nobody.
    """
    person, names = pd.factorize(examples.people)
    person_with_content = pd.Series(person[may_be_copy])
    first_with_content = person_with_content.groupby(np.asarray(hashes)[may_be_copy]).transform("first")
    links = np.ones(len(first_with_content)), (person_with_content, first_with_content)
    _, group = scipy.sparse.csgraph.connected_components(scipy.sparse.coo_array(links, (len(names), len(names))))
    joined = pd.Series(names).groupby(group).transform("first").to_numpy()[person]
    changed = Counter(
        {"examples counted as another person's, whose content they repeat": int((joined != names[person]).sum())}
    )
    return with_people(dataclasses.replace(examples, counts=examples.counts + changed), joined)


def with_people(examples: Examples, people: np.ndarray) -> Examples:
    """Returns a copy of the examples in which each example's person is taken from `people`."""
    pairs = zip(examples.identities, people.tolist(), strict=True)
    identities = [dataclasses.replace(identity, person=person) for identity, person in pairs]
    return dataclasses.replace(examples, identities=identities)


def settled_folds(examples: Examples, config: ExperimentConfig) -> int:
    """Decides how many cross-validation folds a corpus gets under a config, and returns 0 for a single split.

    Raises:
        InputError: If the corpus's own split would be used, and has a person on two sides.
    """
    if config.hold_out == "sites":
        return _number_of_sites(examples)
    if config.folds > 0:
        return config.folds
    table = examples.for_splitting()
    if (table.split != "").any():
        on_several_sides = table[table.groupby("person").split.transform("nunique") > 1]
        is_published = examples.source not in (OWN_TABLE, MANIFEST)
        keeps_split = config.data.keep_split == "always" or (is_published and config.data.keep_split == "published")
        if on_several_sides.empty or keeps_split:
            return 0
        first_person = on_several_sides.person.iloc[0]
        example_rows = on_several_sides[on_several_sides.person == first_person].drop_duplicates("split").index
        ids = " and ".join(examples.ids[row][:40] for row in example_rows)
        remedy = "pass --config.data.keep_split=published" if is_published else "correct the column split"
        require(
            is_published and config.folds == CHOOSE_FOLDS,
            f"The corpus's split has {on_several_sides.person.nunique():,} people on more than one side: {ids}, for "
            "example, have the same person or the same content. Pass --config.folds=5 to split by person, or "
            f"{remedy}.",
        )
    elif config.folds == 0 or examples.source == DEMO:
        return 0
    people = table[table.labelled].drop_duplicates("person")
    folds = min(_DEFAULT_FOLDS, len(people) - 1, max(Counter(people.stratum).values(), default=0))
    is_large = len(people) >= _PEOPLE_FOR_ONE_SPLIT and not (table.split != "").any()
    return 0 if is_large else max(folds, 2)


def _number_of_sites(examples: Examples) -> int:
    """Counts the sites that have labels. Raises InputError unless each can be held out in turn."""
    table = examples.for_splitting().assign(id=examples.ids).query("labelled")
    sites = table[SITE].nunique()
    require(sites > 1, "hold_out=sites needs a column with at least two sites. Name it in data.site_column.")
    require(all(table[SITE]), f"hold_out=sites: {listed(table.id[table[SITE] == ''])} have no site.")
    at_several = table.id[table.groupby("person")[SITE].transform("nunique") > 1]
    require(at_several.empty, f"hold_out=sites: {listed(at_several)} are of people who were seen at several sites.")
    for stratum, of_stratum in table[~table.stratum.str.contains("+", regex=False)].groupby("stratum"):
        require(
            of_stratum[SITE].nunique() > 1,
            f"hold_out=sites: the class {stratum} occurs at only one site, so it cannot be told from that site.",
        )
    return int(sites)
