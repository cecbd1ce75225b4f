"""Finds the person in an id such as `P07_v2`, and refuses ids that look like that when nobody has said who is who."""

import os
import re
from collections import defaultdict
from collections.abc import Collection

from psych_core.errors import InputError
from psych_core.files.cells import id_key

_VISIT = r"(?:v|t|s|w|wk|m|d|tp|ses|sess|visit|session|wave|week|month|day|time|round|take|part|fu)[-_ ]?[0-9]+"
_STAGE = r"(?:pre|post|bl|baseline|screening|fu|follow.?up|before|after)"
# Under these patterns, a single person with two ids is enough to show that the ids name visits.
_SURE_PATTERNS = (
    rf"(.+?)[-_ ./]+(?:{_VISIT}|{_STAGE})",
    rf"(.*[0-9])(?:{_VISIT}|{_STAGE}|[a-d])",
    r"(.+?)[-_ ]+[0-9]{4}-?[01][0-9]-?[0-3][0-9]",
    rf"{_STAGE}[-_ ./]+(.+)",
)
# These also fit a site and its participants, such as `site1_07`, where the first part has few values and many ids.
_DOUBTFUL_PATTERNS = (r"(.+?)[-_ ./(]+[^-_ ./(]+", rf"{_VISIT}[-_ ./]+(.+)")
# A message suggests the first of these that finds the same people.
_SHORT_PATTERNS = ("(.+)_.+", "(.+)-.+", "(.+?)_.+", "(.+?)-.+", "(.*[0-9])[a-z]+[0-9]*", ".+?[-_](.+)")
_VISIT_IN_A_NAME = re.compile(
    rf"(?<![a-z0-9])(?:(?:v|t|tp|wk|ses|sess|visit|session|wave|week|month|day|fu)[-_ ]?[0-9]+|{_STAGE})(?![a-z0-9])"
)
_USUAL_VISITS = 6
_LONGEST_ID = 120


def person_in(name: str, pattern: str) -> str:
    """Returns the person in an id, which is the pattern's group, or the id itself if the pattern does not match."""
    match = re.fullmatch(pattern, name, re.IGNORECASE) if len(name) <= _LONGEST_ID else None
    if match and match[1]:
        return match[1]
    return name


def visits_in(names: Collection[str]) -> list[str]:
    """Returns the different visits that some files' names mention, such as `ses 1` and `ses 2`."""
    return sorted({visit for name in names for visit in _VISIT_IN_A_NAME.findall(name.casefold())})


def visits_pattern(ids: Collection[str]) -> tuple[str, list[str]] | None:
    """Looks for a pattern under which some ids are visits of one person, such as `P07_v1` and `P07_v2`.

    Returns the pattern and the ids of the person who has the most, or None if the ids do not look like visits.
    """
    distinct = sorted({id_key(name): name for name in ids}.values())
    for pattern in (*_SURE_PATTERNS, *_DOUBTFUL_PATTERNS):
        by_person = defaultdict(list)
        for name in distinct:
            by_person[person_in(name, pattern).casefold()].append(name)
        most_ids = max(by_person.values(), key=len, default=[])
        people_with_repeats = sum(len(names) > 1 for names in by_person.values())
        is_like_visits = len(most_ids) <= max(people_with_repeats, min(len(by_person), _USUAL_VISITS))
        if people_with_repeats and (pattern in _SURE_PATTERNS or is_like_visits):
            people = [person_in(name, pattern) for name in distinct]
            equivalent = (short for short in _SHORT_PATTERNS if [person_in(name, short) for name in distinct] == people)
            return next(equivalent, pattern), most_ids
    return None


def ids_of_visits(ids: Collection[str]) -> list[str]:
    """Returns some ids that surely look like one person's visits, such as `P07` and `P07_v2`, or none."""
    for pattern in _SURE_PATTERNS:
        by_person = defaultdict(list)
        for name in {id_key(name): name for name in ids}.values():
            by_person[id_key(person_in(name, pattern))].append(name)
        if alike := next((names for names in by_person.values() if len(names) > 1), None):
            return alike
    return []


def files_of_one_person(files: Collection[tuple[str, str]]) -> list[str]:
    """Returns two files of different examples whose names differ only by a visit, such as `P07_v1` and `P07_v2`.

    The list is empty unless the corpus names its files in that way as a rule. `files` has pairs of an example's id
    and the path of one of its files.
    """
    for pattern in _SURE_PATTERNS:
        by_person: dict[str, dict[str, str]] = defaultdict(dict)
        for name, file in files:
            by_person[person_in(os.path.splitext(file)[0], pattern).casefold()][name] = file
        repeated = [list(by_id.values()) for by_id in by_person.values() if len(by_id) > 1]
        # In `reading_s01.wav` and `interview_s01.wav`, the first part is a task, and so each id has several of them.
        each_id_has_one_person = sum(map(len, by_person.values())) == len({name for name, _ in files})
        if repeated and each_id_has_one_person and max(map(len, repeated)) <= len(by_person):
            return repeated[0][:2]
    return []


def refuse_visits_in_ids(ids: Collection[str], table: str, id_column: str) -> None:
    """Raises InputError if the ids seem to name a person and a visit. The message gives both ways to settle it."""
    if visits := visits_pattern(ids):
        pattern, (first, second, *_) = visits
        raise InputError(
            f"{table}: ids such as {first[:40]} and {second[:40]} look like visits of one person, who must not be on "
            f"both sides of a split. If they are, add a column person, or pass "
            f"--config.data.person_pattern='{pattern}'. If each id is another person, pass "
            f"--config.data.person_column='{id_column}'."
        )
