"""Works out who speaks each utterance, and in which role."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mtsp_jax.data.transcripts.turns import INTERVIEWER, NO_SPEAKER, OTHER, PARTICIPANT, UNKNOWN, Turn, Utterance
from psych_core.errors import InputError
from psych_core.files.cells import plain

# This matches `Name: words`, `**Name:** words`, `[Name] words`, `<v Name>words` and whisper.cpp's `(speaker 0) words`.
_LEADING_TAG = re.compile(
    r"(?:>> ?|- )?(?:<v(?:\.[\w.]{1,40})? (?P<voice>[^<>]{1,80})>"
    r"|[\[【](?P<bracketed>[^\[\]【】]{1,60})[\]】] ?(?P<colon>[:：])?"
    r"|\((?P<numbered>speaker [\d?]{1,3})\)"
    r"|\*{0,2}(?P<name>[^\W\d_][^:：\[\]<>*]{0,59})\*{0,2}[:：](?!//)(?!(?<=\d.)\d\d\b)\*{0,2})\s?"
)
SPEAKER_CODE = r"(?:(?:speaker|spk|sprecher|说话人|发言人)[ _]?\d+|s\d\d)"
_NUMBERED = re.compile(SPEAKER_CODE)
_INTERJECTION = re.compile(r"//(S\d\d): ?([^/]{1,2000})(?://|$)")  # noScribe marks overlapping speech like this.
NAME_FIELDS = "data.interviewer_names, data.participant_names or data.other_names"
_PARTICLES = {"van", "von", "der", "den", "de", "del", "da", "di", "la", "le", "bin", "al"}


def is_name(text: str) -> bool:
    """Tells whether a text could be a name or a speaker's code.

    It could be if it is one word, or a few capitalised words. A word in a script without case must be short.
    """
    words = re.sub(r"\([^()]*\)", "", text).split()
    if not 0 < len(words) <= 5 or re.search(r"[!?。！？，；;\"“”]", text):
        return False
    if len(words) == 1:
        return words[0].upper() != words[0].lower() or len(words[0]) <= 6
    return all(not word[0].islower() or word in _PARTICLES for word in words) or bool(_NUMBERED.fullmatch(plain(text)))


class Speakers:
    """Recognises the speaker tags in a transcript, and gives each speaker a role from lists of names."""

    def __init__(self, interviewers: Sequence[str], participants: Sequence[str], others: Sequence[str] = ()) -> None:
        self._roles = {NO_SPEAKER: OTHER}
        for names, role in ((others, OTHER), (interviewers, INTERVIEWER), (participants, PARTICIPANT)):
            self._roles |= {plain(name): role for name in names if plain(name)}
        listed = sorted([*interviewers, *participants, *others], key=len, reverse=True)
        known = "|".join([*map(re.escape, filter(plain, listed)), SPEAKER_CODE])
        # A name inside a sentence, as in "I told my doctor: ...", is not a speaker tag.
        self._inner_tag = re.compile(
            rf"(?:^|(?<=[.!?。！？…\t\"”\])>]))\s?(?:({known})\s?[:：]|[\[【]({known})[\]】]\s?[:：]?)"
            rf"|(?<=[\s，,])(?<!\b[Mm]y )(?<!\b[Tt]he )({known})[:：]",
            re.IGNORECASE,
        )

    def role(self, speaker: str) -> str:
        """Returns a speaker's role, or `UNKNOWN`.

        The name may have a number or a note after it, as in `Participant 12` and `Anna (patient)`.
        """
        bare = re.sub(r"\([^()]*\)", "", speaker)
        note = speaker.rpartition("(")[2] if speaker.endswith(")") else ""
        spellings = plain(speaker), plain(bare), plain(bare).rstrip("0123456789"), plain(note)
        return next((self._roles[name] for name in spellings if name in self._roles), UNKNOWN)

    def is_known(self, name: str) -> bool:
        """Tells whether a name is certainly a speaker's, because it has a role or is a code such as `SPEAKER_01`."""
        return bool(self.role(name) or _NUMBERED.fullmatch(plain(name)))

    def turns(self, utterances: Sequence[Utterance], inner_tags: bool) -> list[Turn]:
        """Converts utterances to turns with speakers and roles, and removes the speaker tags from their text.

        An utterance without a speaker continues the previous speaker. With `inner_tags`, a known name with a colon
        starts a new turn even inside an utterance.
        """
        turns, speaker = [], ""
        for utterance in self._with_leading_tags(utterances):
            speaker = " ".join(utterance.speaker.split()) or speaker
            pieces = self._cut_at_speakers(utterance.text, speaker) if inner_tags else [(utterance.text, speaker)]
            for text, speaker in pieces:
                if text.strip() or not inner_tags:
                    times = utterance.start, utterance.end
                    turns.append(Turn(text.strip(), self.role(speaker), speaker, *times, utterance.place))
        return turns

    def _with_leading_tags(self, utterances: Sequence[Utterance]) -> Iterator[Utterance]:
        """Yields the utterances, with the speaker set from a leading tag wherever that tag names a speaker.

        A tag names a speaker if the name is known, or if the transcript is a dialogue, in which most tags are known or
        recur. The headings of a summary each occur once, and so are left as they are.
        """
        tags = [self._tag(utterance.text) for utterance in utterances]
        for index, (utterance, tag) in enumerate(zip(utterances, tags, strict=True)):
            if tag and utterance.speaker:  # Where the speaker is given already, a tag may only repeat it.
                tags[index] = (tag[0], tag[1], True) if plain(tag[0]) == plain(utterance.speaker) else None
        uses = Counter(plain(tag[0]) for tag in tags if tag)
        sure = {plain(name) for name, _, certain in filter(None, tags) if certain}
        settled = sure | {name for name, count in uses.items() if count > 1}
        is_dialogue = 2 * sum(uses[name] for name in settled) >= uses.total()
        # A tag that occurs once may be speech, as in "First: sleep". It stays in the text unless its line is the only
        # one whose speaker is in doubt.
        doubtful = sum(not utterance.speaker for utterance in utterances) - sum(uses[name] for name in settled)
        for utterance, tag in zip(utterances, tags, strict=True):
            if tag and (is_dialogue or plain(tag[0]) in sure):
                name, words, _ = tag
                takes_off = plain(name) in settled or doubtful == 1
                utterance = utterance._replace(speaker=name, text=words if takes_off else utterance.text)
            yield utterance

    def _tag(self, text: str) -> tuple[str, str, bool] | None:
        """Splits off a leading speaker tag, and returns the name, the words after it, and whether it is certain.

        Returns None if the text does not start with anything like a speaker's name.
        """
        match = _LEADING_TAG.match(text)
        if not match:
            return None
        name = (match["voice"] or match["bracketed"] or match["numbered"] or match["name"]).strip()
        words = text[match.end() :]
        if match["voice"] or match["numbered"] or self.is_known(name):
            return name, words, True
        is_noise = match["bracketed"] and not match["colon"]  # An example is [laughter].
        return (name, words, False) if is_name(name) and not is_noise else None

    def _cut_at_speakers(self, text: str, speaker: str) -> Iterator[tuple[str, str]]:
        """Cuts a text that `speaker` begins at known speakers' tags, and yields each piece with its speaker."""
        parts = _INTERJECTION.split(text)
        for index in range(0, len(parts), 3):
            if index:
                yield parts[index - 1], parts[index - 2]
            start = 0
            for tag in self._inner_tag.finditer(parts[index]):
                yield parts[index][start : tag.start()], speaker
                start, speaker = tag.end(), tag[tag.lastindex or 0]
            yield parts[index][start:], speaker


def of_role(turns: Sequence[Turn], role: str, counts: Counter[str]) -> list[Turn]:
    """Returns the turns of the interviewer or of the participant, and adds any assumption it makes to `counts`.

    Turns without a speaker are taken to be the participant's. A single unknown speaker who talks with a known
    interviewer is taken to be the participant, and the other way round. Any other unknown speaker's turns are left out.
    Raises InputError if there are unknown speakers and nobody can be given the role.
    """
    unknown = {plain(turn.speaker) for turn in turns if turn.speaker and turn.role == UNKNOWN}
    roles = {turn.role for turn in turns} - {UNKNOWN, OTHER}
    is_the_other = len(unknown) == 1 and len(roles) == 1 and role not in roles
    if is_the_other:
        counts[f"Warning: interviews whose one unknown speaker is taken for the {role} (set data.{role}_names)"] += 1
    elif unknown:
        counts[f"Warning: unknown speakers left out (set {NAME_FIELDS})"] += len(unknown)

    def is_wanted(turn: Turn) -> bool:
        if not turn.speaker:
            return role == PARTICIPANT
        return turn.role == role or (turn.role == UNKNOWN and is_the_other)

    selected_turns = [turn for turn in turns if is_wanted(turn)]
    counts["Warning: turns without a speaker taken for the participant's"] += sum(
        not turn.speaker for turn in selected_turns
    )
    if unknown and not is_the_other and role not in roles:
        raise InputError(
            f"data.speakers is {role}, but the role of {len(unknown)} unknown speaker(s) cannot be told. Name them in "
            f"{NAME_FIELDS}, or give the table a column interviewer or participant with each interview's names."
        )
    return selected_turns
