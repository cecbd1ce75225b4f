"""Reads WebVTT, SRT and CHAT transcripts with their established parsers. The format is detected from the content."""

import html
import re
from collections.abc import Callable, Iterator

import pylangacq
import srt
import webvtt

from mtsp_jax.data.transcripts.turns import INTERVIEWER, PARTICIPANT, Utterance, seconds
from psych_core.config import limits
from psych_core.errors import InputError, require

_CUE_TIMES = re.compile(r"(?m)^ ?\d[\d:.,]{2,15} {0,3}--> {0,3}\d")
_SRT_START = re.compile(r"\d{1,9}[ \t]*\n ?\d[\d:.,]{2,15} {0,3}-->")
_CHAT_LINE = re.compile(r"(?m)^\*[\w+-]{1,12}:\t")
_LONGEST_TIER = 10_000
_MARKUP = re.compile(r"</?(?:[ibu]|c|font|lang|ruby|rt)(?:[. ][^<>]{0,80})?>|</v>|<\d[\d:.]{4,15}>|\{\\an\d\}")
_NEW_VOICE = re.compile(r"(?=<v[ .])|\n(?=- |>> |\[?[^\W\d_][^:：\n]{0,40}[:：] ?\D)")
_CHAT_ROLES = {"Investigator": INTERVIEWER, "INV": INTERVIEWER, "Subject": PARTICIPANT, "PAR": PARTICIPANT}


def read_subtitles(text: str) -> list[Utterance] | None:
    """Returns the utterances of a WebVTT, SRT or CHAT text, or None if the text is in none of these formats."""
    text = "\n".join(line.rstrip() for line in text.strip().splitlines())
    if text[:6].upper() == "WEBVTT":
        return _from_cues(text, "WebVTT", _webvtt_cues)
    if _SRT_START.match(text):
        return _from_cues(text, "SRT", _srt_cues)
    if text.startswith(("@", "*")) and _CHAT_LINE.search(text):
        return list(_chat(text))
    return None


def _from_cues(text: str, form: str, parse: Callable[[str], Iterator[Utterance]]) -> list[Utterance]:
    """Parses subtitle cues into utterances, one for each voice in a cue. Raises InputError if a cue is damaged.

    The parsers silently skip a cue that they cannot read, so the cues are also counted independently.
    """
    expected = len(_CUE_TIMES.findall(text))
    limits.check("the transcript", expected, limits.TURNS, "turns")
    try:
        cues = list(parse(text))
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
    for cue in cues:
        for part in _NEW_VOICE.split(_MARKUP.sub("", cue.text)):
            words = " ".join(html.unescape(part).split())
            if words:
                utterances.append(cue._replace(text=words))
    return utterances


def _webvtt_cues(text: str) -> Iterator[Utterance]:
    # The parser would drop the words after an empty line, which some programs leave inside a cue.
    blocks = re.split(r"\n{2,}", "WEBVTT" + text[6:])
    is_apart = ["-->" in block or block.startswith(("NOTE", "STYLE", "REGION")) for block in blocks]
    joined = "".join(("\n\n" if apart else "\n") + block for block, apart in zip(blocks, is_apart, strict=True))
    for caption in webvtt.from_string(joined.lstrip()).captions:
        yield Utterance(caption.raw_text, "", seconds(caption.start), seconds(caption.end))


def _srt_cues(text: str) -> Iterator[Utterance]:
    for cue in srt.parse(re.sub(r"\n{3,}", "\n\n", text)):
        yield Utterance(cue.content, "", cue.start.total_seconds(), cue.end.total_seconds())


def _chat(text: str) -> Iterator[Utterance]:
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
    for utterance in chat.utterances():
        code = utterance.participant
        if code:
            words = re.sub(r" (?=[,.!?;])", "", " ".join(token.word for token in utterance.tokens or ()))
            start, end = (mark / 1000 for mark in utterance.time_marks) if utterance.time_marks else (None, None)
            yield Utterance(words, f"{code} ({roles.get(code) or _CHAT_ROLES.get(code, code)})", start, end)
