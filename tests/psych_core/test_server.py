"""Servers as they are."""

import dataclasses

import pytest

from psych_core.llm.client import Request, ask

SECRET = "I have not told anyone that I hear voices at night."


def ask_each(server, *prompts, **options):
    endpoint = dataclasses.replace(server.endpoint, concurrency=1, **options)
    return ask(endpoint, {place: lambda prompt=prompt: prompt for place, prompt in enumerate(prompts)}, str)


def test_a_reasoning_model_gets_its_own_options_and_room_to_think(server):
    def refuse(body):
        for name, code in (("max_tokens", "unsupported_parameter"), ("temperature", "unsupported_value")):
            if name in body:
                return 400, {"message": "Not with this model.", "param": name, "code": code}
        return ("", "length") if body["max_completion_tokens"] < 5000 else None

    server.refuse, server.reply = refuse, lambda *_: ("Yes.", "stop")
    assert ask_each(server, "one", "two").values == {0: "Yes.", 1: "Yes."}
    assert len(server.bodies) == 4 + 1


def test_a_schema_is_asked_for_unless_the_server_refuses_it(server):
    server.reply, schema = lambda *_: ("{}", "stop"), {"type": "object"}
    ask_each(server, Request("one", schema))
    assert server.bodies[0]["response_format"]["json_schema"]["schema"] == schema
    server.refuse = lambda body: "response_format" in body and (400, {"message": "response_format is unavailable"})
    assert len(ask_each(server, Request("two", schema), Request("three", schema)).values) == 2
    assert ["response_format" in body for body in server.bodies] == [True, True, False, False]


@pytest.mark.parametrize(
    ("words", "kept"), [("word " * 4000, 1500), ("睡不好" * 1500, 2052), ("unhappiness " * 1100, 2048)]
)
def test_a_prompt_that_the_server_cut_short_is_never_scored(server, words, kept):
    server.reply, server.count = lambda *_: ("Fine.", "stop"), lambda prompt: min(len(prompt), kept)
    answers = ask_each(server, words, "short")
    assert list(answers.values) == [1]
    assert "OLLAMA_CONTEXT_LENGTH" in answers.failures[0]


def test_a_thrifty_tokenizer_is_not_taken_for_a_cut_and_tokens_are_counted(server):
    server.reply = lambda *_: ("Fine.", "stop")
    answers = ask_each(server, "睡不好" * 1500)
    assert (answers.values, len(server.bodies)) == ({0: "Fine."}, 2)
    assert f"{sum(map(server.count, server.asked)):,} tokens were sent" in answers.summary()


def test_the_servers_reason_is_shown_without_the_transcript_or_the_key(server, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_API_KEY", "sesame")
    server.reply = lambda *_: (403, {"message": f"Key sesame may not send this:{SECRET}"})
    assert ask_each(server, SECRET).failures == {0: "HTTP 403: Key *** may not send this:…"}


def test_a_rate_limit_is_waited_out_but_an_empty_account_is_not(server):
    server.reply = lambda _, times: 429 if times < 9 else ("Yes.", "stop")
    assert ask_each(server, "one").values == {0: "Yes."}
    server.reply = lambda *_: (429, {"message": "Top up.", "code": "insufficient_quota"})
    assert ask_each(server, "two", retries=0).failures == {0: "HTTP 429: Top up."}
    assert len(server.bodies) == 9 + 1


@pytest.mark.parametrize("retries", [0, 3])
def test_a_lasting_rate_limit_gets_a_second_request_with_20_retries(server, retries):
    server.reply = lambda *_: (429, {"message": "Slow down."})
    assert ask_each(server, "one", retries=retries).failures == {0: "HTTP 429: Slow down."}
    assert len(server.bodies) == (1 + retries) + (1 + 20)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [((429, {"message": "Top up.", "code": "insufficient_quota"}), "HTTP 429: Top up."), (500, "HTTP 500")],
)
def test_an_empty_account_or_a_server_error_gets_only_the_usual_retries(server, reply, failure):
    server.reply = lambda *_: reply
    assert ask_each(server, "one", retries=3).failures == {0: failure}
    assert len(server.bodies) == 1 + 3


@pytest.mark.parametrize("rate_limits", [0, 5])
def test_a_redirect_is_not_followed_even_after_a_rate_limit(server, rate_limits):
    server.reply = lambda _, times: 429 if times <= rate_limits else 307
    assert ask_each(server, "one").failures == {0: "HTTP 307"}
    assert len(server.bodies) == rate_limits + 1


def test_asking_stops_when_every_request_fails_alike(server):
    server.reply = lambda *_: (404, {"message": "No such model."})
    answers = ask_each(server, *map(str, range(30)))
    assert len(server.bodies) == 8
    assert "22 not sent" in answers.summary()
    assert "8 HTTP 404: No such model." in answers.summary()
