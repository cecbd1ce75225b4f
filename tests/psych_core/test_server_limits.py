"""Servers' limits on tokens and time, and their addresses and certificates."""

import dataclasses
import ssl
import subprocess
import types

import openai
import pytest

from psych_core import InputError
from psych_core.llm.client import ask
from psych_core.llm.server import BadReply, Server
from tests.servers import mock_server

RAN_OUT = 400, {"message": "Stopped, as max_tokens or model output limit was reached."}


def ask_each(server, *prompts, **options):
    endpoint = dataclasses.replace(server.endpoint, concurrency=1, **options)
    return ask(endpoint, {place: lambda prompt=prompt: prompt for place, prompt in enumerate(prompts)}, str)


@pytest.mark.parametrize(
    "refusal", ["'max_tokens' or 'max_completion_tokens' is too large.", "The maximum context length is 9000 tokens."]
)
def test_room_to_think_shrinks_to_the_context_and_only_a_long_prompt_fails(server, refusal):
    def refuse(body):
        prompt, budget = body["messages"][0]["content"], body.get("max_tokens", 0)
        if len(prompt) + budget > 9000:
            return 400, {"message": refusal}
        return ("<think>Well", "length") if prompt == "hard" and budget else None

    server.refuse, server.reply = refuse, lambda *_: ("Yes.", "stop")
    answers = ask_each(server, "hard", "easy", "long" * 3000, "last")
    assert list(answers.values) == [0, 1, 3]
    assert "too long for the server's context" in answers.failures[2]
    assert not any("max_completion_tokens" in body for body in server.bodies)


@pytest.mark.parametrize(
    ("first_reply", "max_tokens"),
    [
        (('<think>So.</think>{"a": ', "length"), 100),
        (({"content": '{"a": ', "reasoning": "So."}, "length"), 100),
        (("First I will weigh the", "length"), 1024),
        (RAN_OUT, 100),
    ],
)
def test_a_reply_that_ran_out_in_reasoning_gets_more_room_once(server, first_reply, max_tokens):
    server.reply = lambda prompt, times: ("Yes.", "stop") if "one" in prompt and times > 1 else first_reply
    assert ask_each(server, "one", max_tokens=max_tokens).values == {0: "Yes."}
    assert ask_each(server, "two", max_tokens=max_tokens).failures == {0: "cut off"}
    assert [body["max_tokens"] for body in server.bodies] == [max_tokens, max_tokens + 16_384] * 2


def test_a_lowered_limit_holds_for_a_model_that_does_not_think(server):
    server.reply = lambda *_: ("On and on", "length")
    assert ask_each(server, "one", max_tokens=3).failures == {0: "cut off"}
    assert len(server.bodies) == 1


def test_a_probe_that_runs_out_of_tokens_costs_no_answer(server):
    server.refuse = lambda body: body["max_tokens"] == 16 and RAN_OUT
    server.reply, server.count = lambda *_: ("Yes.", "stop"), lambda prompt: 2048
    assert ask_each(server, "one").values == {0: "Yes."}
    assert len(server.bodies) == 2


def test_a_reply_that_pushed_the_prompt_out_of_the_context_is_never_used(server):
    server.reply = lambda *_: ("Yes.", "stop")
    server.count = lambda prompt: len(prompt.split()) if len(prompt.split()) < 3000 else 1500
    server.usage = lambda prompt: {"completion_tokens": 900}
    answers = ask_each(server, "word " * 1900, "word " * 1700, "word " * 2500)
    assert list(answers.values) == [0, 1]
    assert "OLLAMA_CONTEXT_LENGTH" in answers.failures[2]
    assert len(server.bodies) == 3 + 2  # The first probe has shown that the second reply fits.


@pytest.mark.parametrize("others_are_answered", [True, False])
def test_a_request_that_timed_out_in_a_queue_waits_for_those_ahead(server, monkeypatch, others_are_answered):
    server.reply = lambda *_: ("Yes.", "stop")
    sender, options, timeouts = Server(server.endpoint), {"max_tokens": 9}, []
    create = sender.client.chat.completions.create

    def queued(**request):
        if request["messages"][0]["content"] == "behind":
            timeouts.append(request.get("timeout"))
            if len(timeouts) == 1:
                if others_are_answered:
                    sender.reply("ahead", options)
                raise openai.APITimeoutError(types.SimpleNamespace(headers={}))
        return create(**request)

    monkeypatch.setattr(sender.client.chat.completions, "create", queued)
    if others_are_answered:
        assert (sender.reply("behind", options), timeouts) == ("Yes.", [None, 4 * 120])
    else:
        with pytest.raises(BadReply, match="timed out"):
            sender.reply("behind", options)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_an_address_keeps_its_query_at_the_end(server, monkeypatch, ending):
    monkeypatch.setenv("MTSP_PMLF_API_KEY", "sesame")
    server.reply = lambda *_: ("Yes.", "stop")
    assert ask_each(server, "one", url=f"{server.endpoint.url}{ending}?api-version=7").values
    assert (server.last_path, server.last_headers["api-key"]) == ("/v1/chat/completions?api-version=7", "sesame")


def test_a_hospitals_certificate_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ward.pem -subj /CN=ward -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ward.pem", tmp_path / "key.pem")
    with mock_server(tls) as server:
        server.reply = lambda *_: ("Yes.", "stop")
        assert "certificate is not trusted" in ask_each(server, "one", retries=0).failures[0]
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ward.pem"))
        assert ask_each(server, "one").values == {0: "Yes."}
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        with pytest.raises(InputError, match=r"absent\.pem is missing"):
            ask_each(server, "two")
