"""Decides which columns of a table of turns hold the words and the speakers, and which of its tiers are speech."""

import re
from collections import Counter
from collections.abc import Sequence

from mtsp_jax.data.transcripts.speakers import NAME_FIELDS, Speakers
from psych_core.errors import require
from psych_core.files.cells import is_empty, plain
from psych_core.files.tables import Row, Table

_OTHER_TEXT_COLUMNS = ("word", "annotation", "transcription", "sentence")
_SPEAKER_LIKE = re.compile(
    r"(?:speaker|spk|spkr|talker|sprecher|channel)(?:tag|label|id|code|no|number)?|who|说话人|角色"
)
_PERSON_LIKE = ("name", "participant", "person", "author", "from", "sender")
_TIER_COLUMNS = ("tier", "tier_name", "tier_id", "layer")
_SPEECH_TIERS = {"", "tx", "text", "utterance", "utterances", "transcript", "transcription", "speech", "orth"}
_MOST_SPEAKERS = 12


def words_column(table: Table, configured: str, usual: Sequence[str], counts: Counter[str]) -> str:
    """Returns the column with the turns' words, and counts the other columns that hold sentences.

    Raises InputError if several columns could be meant, or if another has words in a row where this one has none.
    """
    candidates = _found(table, configured, *usual) or _found(table, *_OTHER_TEXT_COLUMNS)
    require(candidates, f"{table.name}: no column named {configured}.")
    # A column such as `utterance` may hold the turns' numbers.
    worded = [column for column in candidates if any(_has_letters(row[column]) for row in table.rows)]
    chosen, *others = worded or candidates[:1]
    others = [other for other in others if len(_values(table, other)) > 1]
    for other in others:
        for row in table.rows:
            is_settled = plain(chosen) == plain(configured) and (row[chosen] or not _has_letters(row[other]))
            require(
                is_settled or row[other] == row[chosen],
                f"{row.place}: the columns {chosen} and {other} could both hold the words. "
                "Put all the words in one column, and name it in data.text_column.",
            )
    for column in table.columns:
        unread = {row[column] for row in table.rows if row[column] != row[chosen] and _is_a_sentence(row[column])}
        counts["Warning: other columns with sentences in a table of turns left out"] += len(unread) > 1
    return chosen


def speaker_column(table: Table, words: str, usual: Sequence[str], speakers: Speakers) -> str | None:
    """Returns the column that best tells the speakers apart, or None if the table has none.

    A column of any name counts if its cells are known speakers. Raises InputError if two columns give a row
    different roles.
    """
    named = _found(table, *usual)
    candidates = [column for column in named if len(_values(table, column)) > 1]
    for column in table.columns:
        values = _values(table, column)
        if column in (words, *named, *_found(table, *_TIER_COLUMNS)) or not 1 < len(values) <= _MOST_SPEAKERS:
            continue
        are_known = all(speakers.is_known(value) and not value.isdigit() for value in values)
        are_people = plain(column) in _PERSON_LIKE and len(values) < len(table.rows)
        if are_known or are_people or _SPEAKER_LIKE.fullmatch(plain(column)):
            candidates.append(column)
    candidates = candidates or [column for column in named if _values(table, column)]
    roles = {column: {value: speakers.role(value) for value in _values(table, column)} for column in candidates}
    known = {column: sum(bool(roles[column].get(row[column])) for row in table.rows) for column in candidates}
    chosen = max(candidates, key=known.__getitem__, default=None)
    for other in candidates:
        for row in table.rows if chosen and known[other] else ():
            require(
                len({roles[column].get(row[column], "") for column in (chosen or "", other)} - {""}) < 2,
                f"{row.place}: the columns {chosen} and {other} give the speaker different roles. Keep one of them.",
            )
    return chosen


def spoken_rows(table: Table, speaker: str | None, speakers: Speakers, counts: Counter[str]) -> list[tuple[Row, str]]:
    """Returns the rows that are speech, each with its speaker, and counts the rows of dependent tiers.

    An annotation tool such as ELAN gives a speaker one tier for the words, and others for codes or translations, with
    names such as `code@Anna`. Raises InputError if it is unclear which tiers are speech.
    """
    tier = table.find(*_TIER_COLUMNS)
    if not tier or len(_values(table, tier)) < 2:
        return [(row, row[speaker]) for row in table.rows]
    tiers = _values(table, tier)
    require(len(tiers) <= 100, f"{table.name}: the column {tier} names more than 100 tiers.")
    parts = {name: _owner_and_kind(name, tiers, speakers) for name in tiers} | {"": ("", "")}
    owners = [row[speaker] or parts.get(row[tier], parts[""])[0] for row in table.rows]
    tiers_of: dict[str, dict[str, Row]] = {}
    for row, owner in zip(table.rows, owners, strict=True):
        tiers_of.setdefault(owner, {}).setdefault(row[tier], row)
    spoken, people = set(), _values(table, speaker)
    for owner, first_rows in tiers_of.items():
        place = next(iter(first_rows.values())).place
        kinds = {name: parts.get(name, parts[""])[1] or plain(name).removeprefix(plain(owner)) for name in first_rows}
        speech = [name for name, kind in kinds.items() if kind in _SPEECH_TIERS or speakers.is_known(name)]
        if len(first_rows) == 1:
            speech = list(first_rows)
        is_a_person = owner in people or speakers.is_known(owner) or len(tiers_of) <= 2
        require(
            len(speech) == 1 and is_a_person,
            f"{place}: it is unclear which tiers in the column {tier} are speech. Export only the tiers with the "
            f"words, and name their speakers in {NAME_FIELDS}.",
        )
        spoken.add((owner, speech[0]))
    rows = [(row, owner) for row, owner in zip(table.rows, owners, strict=True) if (owner, row[tier]) in spoken]
    counts["Warning: rows left out because the column tier gives them a dependent tier"] += len(table.rows) - len(rows)
    return rows


def _owner_and_kind(tier: str, tiers: set[str], speakers: Speakers) -> tuple[str, str]:
    """Splits a tier's name, such as `code@Anna` or `Anna-gesture`, into its speaker and the kind of its annotations."""
    kind, at, owner = tier.partition("@")
    if at:
        return owner, plain(kind)
    for separator in re.finditer(r"[-_ .:]", "" if speakers.is_known(tier) else tier[:80]):
        first, second = tier[: separator.start()], tier[separator.end() :]
        for owner, kind in ((first, second), (second, first)):
            if owner in tiers or speakers.is_known(owner):
                return owner, plain(kind)
    return tier, ""


def _found(table: Table, *spellings: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(table.find, spellings))))


def _values(table: Table, column: str | None) -> set[str]:
    return {row[column] for row in table.rows} - {""}


def _has_letters(cell: str) -> bool:
    return not is_empty(cell) and any(map(str.isalpha, cell))


def _is_a_sentence(cell: str) -> bool:
    """Tells whether a cell has three words in a row, or a few Chinese characters, and is not a list or an object."""
    return not cell.startswith(("[", "{")) and bool(
        re.search(r"[^\W\d] [^\W\d]{1,30} [^\W\d]|[\u4e00-\u9fff]{5}", cell)
    )
