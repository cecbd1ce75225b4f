"""Reads WebVTT, SRT and CHAT transcripts with their established parsers. The format is detected from the content."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import pylangacq
import srt
import webvtt

from mtsp_jax.data.transcripts.speakers import SPEAKER_CODE
from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT, Utterance, seconds
from psych_core.config import limits
from psych_core.errors import InputError, require
from psych_core.files.cells import unescaped

_CUE_TIMES = re.compile(r"(?m)^ ?\d[\d:.,]{2,15} {0,3}--> {0,3}\d")
_SRT_START = re.compile(r"\d{1,9}[ \t]*\n ?\d[\d:.,]{2,15} {0,3}-->")
_CHAT_LINE = re.compile(r"(?m)^\*[\w+-]{1,12}:\t")
_LONGEST_TIER = 10_000
_MARKUP = re.compile(r"</?(?:[ibu]|c|font|lang|ruby|rt)(?:[. ][^<>]{0,80})?>|</v>|<\d[\d:.]{4,15}>|\{\\an\d\}")
_NEW_VOICE = re.compile(r"(?=<v[ .])|\n(?=- |>> |\[?[^\W\d_][^:：\n]{0,40}[:：] ?\D)")
# The last lines are a cue's number or id, or a part of its times, with nothing after them.
_BEGUN_CUE = re.compile(r"\n\n(?:[\da-f/-]{1,60}\n?)?(?:\d[\d:.,]{0,15} ?(?:-{1,2}>? ?[\d:.,]{0,15})?)?\Z")
_SENTENCE_END = re.compile(r"[.?!。？！…][\"'”)\]]?(?:</\w+>)*$")
# Webex names the speaker in a cue's id, as in `12 "Anna" (3051)`. Others give only a code such as `Speaker 1`.
_NAME_IN_ID = re.compile(rf"\d+ \"([^\"]{{1,80}})\".*|((?i:{SPEAKER_CODE}))|([^\W\d_][^\d:]{{0,59}}):?")
_CHAT_ROLES = {"Investigator": INTERVIEWER, "INV": INTERVIEWER, "Subject": PARTICIPANT, "PAR": PARTICIPANT}


def read_subtitles(text: str, counts: Counter[str], is_file: bool) -> list[Utterance] | None:
    """Returns the utterances of a WebVTT, SRT or CHAT text, or None if the text is in none of these formats.

    Raises InputError if the text is damaged or seems cut off. Only a file shows that by lacking its last line break.
    """
    lines = [line.rstrip() for line in text.splitlines()]
    body = "\n".join(lines).strip()
    is_webvtt = body[:6].upper() == "WEBVTT"
    if is_webvtt or _SRT_START.match(body):
        places = [f"line {number}" for number, line in enumerate(lines, 1) if _CUE_TIMES.match(line)]
        form = "WebVTT" if is_webvtt else "SRT"
        line_breaks = len(re.findall(r"\r\n?|\n", text[len(text.rstrip()) :]))
        require(
            not places or not _is_cut_off(body, line_breaks if is_file else 2),
            f"line {len(lines)}: the {form} seems cut off in its last cue. If it is whole, end that cue with its words "
            "and a line break.",
        )
        return _from_cues(form, places, _webvtt_cues(body, counts) if is_webvtt else _srt_cues(body), counts)
    if body.startswith(("@", "*")) and _CHAT_LINE.search(body):
        is_whole = "@Begin" not in lines or "@End" in lines
        require(is_whole, f"line {len(lines)}: the CHAT transcript has no line @End, so it seems cut off.")
        places = [f"line {number}" for number, line in enumerate(lines, 1) if line.startswith("*")]
        return list(_chat(body, places))
    return None


def _is_cut_off(text: str, line_breaks: int) -> bool:
    """Tells whether subtitles stop before a cue's words, or in the middle of words that would end like the others'.

    `line_breaks` is the number of line breaks that the text had at its end. A cue that is meant to be empty has two.
    """
    *earlier, last = text.split("\n\n")
    begun = _BEGUN_CUE.search(text[-130:])
    if begun and re.search(r"\d", begun[0]) and (line_breaks < 2 or "-->" not in last):
        return True
    cues = [cue for cue in earlier if "-->" in cue]
    ending_as_sentences = sum(bool(_SENTENCE_END.search(cue[-40:])) for cue in cues)
    is_usual = len(cues) > 1 and ending_as_sentences >= 0.9 * len(cues)
    return not line_breaks and is_usual and "-->" in last and not _SENTENCE_END.search(last[-40:])


def _from_cues(form: str, places: list[str], parsed: Iterator[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Turns subtitle cues into utterances, one for each voice in a cue. Raises InputError if a cue is damaged.

    The parsers silently skip a cue that they cannot read, so `places` has the line of each cue that is expected.
    """
    expected = len(places)
    limits.check("the transcript", expected, limits.TURNS, "turns")
    try:
        cues = list(parsed)
    except (
        srt.SRTParseError,
        webvtt.errors.MalformedFileError,
        webvtt.errors.MalformedCaptionError,
        ValueError,
        OverflowError,
    ):
        cues = []
    whole = len(cues) == expected and not any(_CUE_TIMES.search(cue.text) for cue in cues)
    require(whole, f"the {form} is damaged: not all of its {expected} cues have a start, an end and their words.")
    utterances = []
    for cue, place in zip(_without_rolling_lines(cues, counts), places, strict=True):
        for part in _NEW_VOICE.split(_MARKUP.sub("", cue.text)):
            words = " ".join(unescaped(part).split())
            if words:
                utterances.append(cue._replace(text=words, place=place))
    return utterances


def _without_rolling_lines(cues: list[Utterance], counts: Counter[str]) -> list[Utterance]:
    """Removes the first line of a cue where it repeats the cue before, if the captions roll upwards as YouTube's do."""
    lines = [[line.strip() for line in _MARKUP.sub("", cue.text).strip().splitlines()] or [""] for cue in cues]
    repeats = [False, *(earlier[-1] == later[0] for earlier, later in itertools.pairwise(lines))]
    rolled = sum(repeat and len(cue) > 1 for repeat, cue in zip(repeats, lines, strict=False))
    if rolled < max(2, len(cues) / 3):
        return cues
    counts["repeated lines of rolling captions dropped"] += sum(repeats)
    return [cue._replace(text="\n".join(rest[repeat:])) for cue, rest, repeat in zip(cues, lines, repeats, strict=True)]


def _webvtt_cues(text: str, counts: Counter[str]) -> Iterator[Utterance]:
    # The parser would drop the words after an empty line, which some programs leave inside a cue.
    blocks = re.split(r"\n{2,}", "WEBVTT" + text[6:])
    is_apart = ["-->" in block or block.startswith(("NOTE", "STYLE", "REGION")) for block in blocks]
    joined = "".join(("\n\n" if apart else "\n") + block for block, apart in zip(blocks, is_apart, strict=True))
    is_in_a_cue = False
    for block, apart in zip(blocks[1:], is_apart[1:], strict=True):
        is_in_a_cue = "-->" in block if apart else is_in_a_cue
        counts["paragraphs outside any subtitle cue dropped"] += not apart and not is_in_a_cue
    captions = webvtt.from_string(joined.lstrip()).captions
    ids = [_NAME_IN_ID.fullmatch(caption.identifier or "") for caption in captions]
    names = [match[match.lastindex or 0] if match else "" for match in ids]
    # A true id is unique, so ids that recur are speakers.
    are_speakers = all(names) and len(set(names)) < len(names)
    for caption, name in zip(captions, names, strict=True):
        speaker = name if are_speakers and "<v" not in caption.raw_text else ""
        yield Utterance(caption.raw_text, speaker, seconds(caption.start), seconds(caption.end))


def _srt_cues(text: str) -> Iterator[Utterance]:
    for cue in srt.parse(re.sub(r"\n{3,}", "\n\n", text)):
        yield Utterance(cue.content, "", cue.start.total_seconds(), cue.end.total_seconds())


def _chat(text: str, places: list[str]) -> Iterator[Utterance]:
    """Yields an utterance for each main tier of a CHAT transcript.

    Its speaker is the CHAT code followed by the role that the header gives it, as in `PAR (participant)`.
    """
    limits.check("the transcript", len(_CHAT_LINE.findall(text)), limits.TURNS, "turns")
    for tier in re.split(r"\n(?=[*%@])", text):
        # The parser takes quadratic time on some tiers, and crashes on a tier whose words start with "]".
        limits.check("a line of the CHAT transcript", len(tier), _LONGEST_TIER, "characters")
        require(not re.match(r"\*[^:]*:\s*\]", tier), "the CHAT transcript is damaged: an utterance starts with ].")
    try:
        chat = pylangacq.CHAT.from_strs([text + "\n"], parallel=False, strict=False, mor_tier=None, gra_tier=None)
    except ValueError:
        raise InputError("the CHAT transcript is damaged.") from None
    roles = {speaker.code: _CHAT_ROLES.get(speaker.role, speaker.role) for speaker in chat.participants()}
    utterances = [utterance for utterance in chat.utterances() if utterance.participant]
    require(
        len(utterances) == len(places), f"the CHAT transcript is damaged: not all of its {len(places)} turns are read."
    )
    for utterance, place in zip(utterances, places, strict=True):
        code = utterance.participant or ""
        words = re.sub(r" (?=[,.!?;])", "", " ".join(token.word for token in utterance.tokens or ()))
        start, end = (mark / 1000 for mark in utterance.time_marks) if utterance.time_marks else (None, None)
        yield Utterance(words, f"{code} ({roles.get(code) or _CHAT_ROLES.get(code, code)})", start, end, place)
