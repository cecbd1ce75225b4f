"""A reply is read without its thinking, and only if it holds exactly one valid answer."""

import json

import pandas as pd
import pytest

from mtsp_jax.data import annotation
from mtsp_jax.data.prepared import read_corpus
from mtsp_jax.data.ratings import with_ratings
from pmlf_jax.data.annotation import _parse_class
from psych_core.llm.client import ask
from psych_core.llm.server import BadReply
from tests.support import PHQ8, mtsp_config

DRAFT, FINAL, TEMPLATE = (json.dumps({"group": name}) for name in ("calm", "low", "NAME"))


def rating(value):
    return json.dumps(dict.fromkeys(PHQ8.names, value))


def config_of(folder, totals, **changes):
    pd.DataFrame({"text": [f"Case {total}." for total in totals], "total": totals}).to_csv(folder / "t.csv")
    return mtsp_config({"data.path": folder / "t.csv"} | changes)


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>{DRAFT}</think>{FINAL}",
        f"[THINK]{DRAFT}[/THINK]\n```json\n{FINAL}\n```",
        f"Perhaps {DRAFT}.</think>{FINAL}",
        f"Perhaps {DRAFT}.[/THINK]{FINAL}<think>Or {DRAFT}",
        f"The form is {TEMPLATE} or {{group: ...}}, so {FINAL}",
        f'{FINAL} Again: {{"group": "LOW"}}',
        '{"group": "low", "why": "A pause, [think], and a }."}',
    ],
)
def test_the_one_valid_answer_is_found(reply):
    assert _parse_class(["calm", "low"], reply) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (f"{DRAFT} No: {FINAL}", "several different answers"),
        ('{"group": "calm", "group": "low"}', "several different answers"),
        (f"[THINK]{DRAFT}", "unreadable"),
        (f'{{"draft": {DRAFT}, "final": {{"gro', "unreadable"),
        ('{"group": ' + "[" * 5000, "unreadable"),
        (f"{{}} {TEMPLATE}", "out of range"),
    ],
    ids=range(6),
)
def test_a_reply_without_exactly_one_answer_names_its_fault(reply, cause):
    with pytest.raises(BadReply, match=cause):
        _parse_class(["calm", "low"], reply)


@pytest.mark.parametrize(
    "message",
    [
        [{"type": "thinking", "thinking": [{"type": "text", "text": rating(1)}]}, {"type": "text", "text": rating(3)}],
        [{"type": "reasoning", "text": rating(1)}, *({"type": "text", "text": piece} for piece in rating(3))],
        {"content": rating(3), "reasoning_content": rating(1)},
        f"{rating('SCORE')} {rating(3)} {rating(3.0)}",
    ],
    ids=range(4),
)
def test_a_rating_comes_from_the_answer_alone(server, tmp_path, message):
    server.reply = lambda *_: (message, "stop")
    table, _ = annotation.score(config_of(tmp_path, [5]), server.endpoint, wide=True)
    assert table.total.tolist() == [24]


def test_a_rating_that_is_only_in_the_reasoning_is_no_answer(server):
    server.reply = lambda *_: ({"content": None, "reasoning": rating(1)}, "stop")
    assert ask(server.endpoint, {0: lambda: "one"}, str).failures == {0: "all thinking and no answer"}


def test_a_summary_is_told_from_its_template():
    notes = annotation._notes(PHQ8, f"{rating('...')} {rating('<your note>')} {rating('Not discussed.')}")
    assert notes.splitlines() == [f"{name}: Not discussed." for name in PHQ8.names]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [("[THINK]Hm.[/THINK] Old.", "Old."), ("[THINK]Hm.", "New."), (str([{"type": "thinking"}]), "New.")],
)
def test_thinking_that_is_in_the_cache_is_removed_or_asked_again(server, tmp_path, stored, expected):
    server.reply = lambda *_: ("New.", "stop")
    ask(server.endpoint, {0: lambda: "one"}, str)
    (entry,) = tmp_path.glob("cache/*/answers/*")
    entry.write_text(json.dumps(stored))
    assert ask(server.endpoint, {0: lambda: "one"}, str).values == {0: expected}


@pytest.mark.parametrize("command", ["train", "score"])
def test_a_filter_is_named_and_the_labels_of_those_it_drops_are_compared(server, tmp_path, capsys, command):
    topics = {"hate": {"filtered": False}, "self_harm": {"filtered": True, "severity": "medium"}}
    refusal = 400, {"message": "No.", "code": "content_filter", "innererror": {"content_filter_result": topics}}
    severe = list(range(15, 25))
    server.reply = lambda prompt, _: refusal if any(f"Case {n}." in prompt for n in severe) else (rating(1), "stop")
    named = {"rater.endpoint": server.endpoint.url, "rater.model": "mock", "rater.concurrency": 1}
    config = config_of(tmp_path, [*severe, 2, 3, 4, 11], **named)
    if command == "train":
        assert with_ratings(read_corpus(config), config).usable.sum() == 4
    else:
        annotation.score(config, config.rater.server)
    printed = capsys.readouterr().err
    assert "10 blocked by the server's content filter for self_harm)" in printed
    assert "left out: a mean total of 19.5 in 10 interviews, with 100% at 10 or more" in printed
    assert "others: a mean total of 5.0 in 4 interviews, with 25% at 10 or more" in printed
