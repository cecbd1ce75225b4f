"""One dialogue, a list of (speaker, words), as each program would save it. Turn n runs from 7n to 7n + 5 seconds."""

import csv
import io
import json
from collections import Counter

import docx

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import Entry
from mtsp_jax.data.transcripts.reader import TurnReader


def read_file(path, **options):
    """The turns of one file, and what the reader counted."""
    counts = Counter()
    turns = TurnReader(InterviewDataConfig(**options), counts)(Entry(None, None, "", (path,)), {})
    return turns, +counts


def clock(seconds, form="{:02}:{:02}:{:02}"):
    return form.format(seconds // 3600, seconds // 60 % 60, seconds % 60)


def each(form, head="", between=""):
    """A layout from the text of one turn."""

    def write(dialogue):
        turns = []
        for n, (who, words) in enumerate(dialogue):
            short, start, end = f"{7 * n // 60}:{7 * n % 60:02}", clock(7 * n), clock(7 * n + 5)
            turns.append(form.format(n=n + 1, who=who, words=words, start=start, end=end, short=short))
        return (head + between.join(turns)).encode()

    return write


def segments(dialogue, unit=1):
    return [(7 * n * unit, (7 * n + 5) * unit, who, words) for n, (who, words) in enumerate(dialogue)]


def table(header, unit, **options):
    def write(dialogue):
        csv.writer(text := io.StringIO(), **options).writerows([header, *segments(dialogue, unit)])
        return text.getvalue().encode()

    return write


def whisperx(dialogue):
    rows = [{"start": a, "end": b, "text": f" {words}", "speaker": who} for a, b, who, words in segments(dialogue)]
    return json.dumps({"segments": rows, "word_segments": [], "language": "en"}).encode()


def whisper(dialogue):
    rows = [{"start": a, "end": b, "text": f" {who}: {words}"} for a, b, who, words in segments(dialogue)]
    return json.dumps({"text": "".join(row["text"] for row in rows), "segments": rows}).encode()


def whisper_cpp(dialogue):
    rows = [
        {"offsets": {"from": start, "to": end}, "text": f" {words}", "speaker": who}
        for start, end, who, words in segments(dialogue, 1000)
    ]
    return json.dumps({"systeminfo": "", "transcription": rows}).encode()


def chat(dialogue):
    codes = {who: f"S{number}" for number, who in enumerate(dict(dialogue))}
    people = ", ".join(f"{code} {who}" for who, code in codes.items())
    tiers = "".join(
        f"*{codes[who]}:\t{words[:-1]} {words[-1]} \x15{start}_{end}\x15\n%com:\ta remark\n"
        for start, end, who, words in segments(dialogue, 1000)
    )
    return f"@UTF8\n@Begin\n@Languages:\teng\n@Participants:\t{people}\n{tiers}@End\n".encode()


def word(layout):
    def write(dialogue):
        document = docx.Document()
        for paragraph in layout(dialogue).decode().split("\n\n"):
            document.add_paragraph(paragraph)
        document.save(content := io.BytesIO())
        return content.getvalue()

    return write


def word_table(dialogue):
    document = docx.Document()
    rows = [("Time", "Speaker", "Text"), *((clock(start), who, words) for start, _, who, words in segments(dialogue))]
    for row, texts in zip(document.add_table(len(rows), 3).rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.save(content := io.BytesIO())
    return content.getvalue()


OTTER = each("{who}  {short}\n{words}\n\n")
TEAMS = each("{who}   {short}\n{words}\n\n", "Weekly visit-Meeting Recording\n\nMay 2, 2025, 9:00AM\n\n12m 4s\n\n")
OLD_TEAMS = each("{start}.000 --> {end}.000\n{who}\n{words}\n\n")
LAYOUTS = {
    "plain.txt": each("{who}: {words}\n"),
    "zoom.vtt": each("{n}\r\n{start}.000 --> {end}.000\r\n{who}: {words}\r\n\r\n", "\ufeffWEBVTT\r\n\r\n"),
    "teams.vtt": each("0f3a/{n}-0\n{start}.000 --> {end}.000\n<v {who}>{words}</v>\n\n", "WEBVTT\n\nNOTE a note\n\n"),
    "vtt_renamed.txt": each("{start}.000 --> {end}.000\n[{who}]: {words}\n\n", "WEBVTT\n\n"),
    "subtitles.srt": each("{n}\n{start},000 --> {end},000\n{who}: <i>{words}</i>\n\n"),
    "whisper.json": whisper,
    "whisperx.json": whisperx,
    "whisper_cpp.json": whisper_cpp,
    "whisper_cpp.txt": each("[{start}.000 --> {end}.000]   {who}: {words}\n"),
    "whisper_cpp.csv": table(("start", "end", "speaker", "text"), 1000),
    "whisperx.tsv": table(("start", "end", "speaker", "text"), 1000, delimiter="\t"),
    "turns.csv": table(("Start_Time", "End_Time", "Speaker", "Text"), 1, delimiter=";"),
    "talkbank.cha": chat,
    "otter.txt": OTTER,
    "otter.docx": word(OTTER),
    "teams.txt": TEAMS,
    "teams.docx": word(TEAMS),
    "old_teams.docx": word(OLD_TEAMS),
    "rev.txt": each("{who} ({start}):\n{words}\n\n"),
    "stamped.txt": each("{who} [{start}]: {words}\n"),
    "zoom.txt": each("[{who}] {start}\n{words}\n\n"),
    "table.docx": word_table,
}
