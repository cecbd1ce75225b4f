import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile
import torch
import transformers

import mtsp_jax
from mtsp_jax.data import annotation as interview_stages
from pmlf_jax.data import annotation as clip_stages
from psych_core.llm.client import ask
from psych_core.llm.server import Endpoint
from psych_core.speech import transcriber as speech
from tests.support import PHQ8, flags, interviews, launch, manifest, mtsp_config, pmlf_config

GOOD = json.dumps(dict.fromkeys(PHQ8.names, 1))


def test_bad_replies_are_counted_and_only_they_are_asked_again(server, tmp_path, monkeypatch, capsys):
    replies = {
        "fenced": (f"<think>{{}}</think>```json\n{GOOD}\n```", "stop"), "limited": 429, "broken": 500, "moved": 307,
        "empty": (None, "stop"), "cut": (GOOD, "length"), "blocked": ("", "content_filter"), "prose": ("Fine.", "stop"),
        "high": (GOOD.replace("1", "4"), "stop"), "partial": ('{"Sleep": 1}', "stop"),
    }  # fmt: skip
    pd.DataFrame({"id": list(replies), "text": [f"case {name}" for name in replies], "total": 3}).to_csv(
        tmp_path / "t.csv"
    )
    config = mtsp_config({"data.path": tmp_path / "t.csv"})
    monkeypatch.setenv("MTSP_PMLF_API_KEY", "sesame")

    def reply(prompt, times):
        name = next(name for name in replies if f"case {name}" in prompt)
        return (GOOD, "stop") if (name, times) == ("limited", 2) else replies[name]

    server.reply = reply
    table, answers = interview_stages.score(config, server.endpoint)
    assert "goes to 127.0.0.1" in capsys.readouterr().err
    assert table.query("target == 'total'")[["id", "prediction"]].to_numpy().tolist() == [["fenced", 8], ["limited", 8]]
    assert list(answers.failures.values()) == [
        "HTTP 500",
        "HTTP 307",
        "empty",
        "cut off",
        "blocked",
        "unreadable",
        "out of range",
        "missing an item",
    ]
    assert server.key == "Bearer sesame"
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    server.asked.clear()
    server.reply = lambda *_: (GOOD, "stop")
    assert len(interview_stages.score(config, server.endpoint)[1].values) == 10
    assert server.asked.total() == 8


def test_summaries_are_a_corpus(server, tmp_path):
    interviews(10).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "summarize.txt").write_text("Our own words: $transcript")
    server.reply = lambda *_: (json.dumps(dict.fromkeys(PHQ8.names, "not\ndiscussed")), "stop")
    options = f"--endpoint={server.endpoint.url}", "--model=mock", f"--output={tmp_path}/s.csv", f"--prompts={tmp_path}"
    done = launch(
        "annotate", "summarize", "--config=configs/phq8.py", *flags({"data.path": tmp_path / "t.csv"}), *options
    )
    assert done.returncode == 0, done.stderr
    assert all("Our own words" in prompt for prompt in server.asked)
    assert set(pd.read_csv(tmp_path / "s.csv").source) == {"model-written by mock"}
    assert "median 8, from 8 to 8" in mtsp_jax.prepare(mtsp_config({"data.path": tmp_path / "s.csv"}))


def test_describe_and_diagnose_send_frames_and_never_the_label(server, tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=32, height=32)
        frames = [av.VideoFrame.from_ndarray(np.full((32, 32, 3), 20 * n, np.uint8)) for n in range(10)]
        container.mux([packet for frame in [*frames, None] for packet in stream.encode(frame)])
    pd.read_csv(path := manifest(tmp_path, 2)).assign(video="v.mp4", label=["xyzzy", "xyzzy", "MD", "MD"]).to_csv(
        path, index=False
    )
    config = pmlf_config({"data.path": path})
    server.reply = lambda prompt, _: ("Typical of depression." if "talk" in prompt else "A still face.", "stop")
    copy, answers = clip_stages.describe(config, server.endpoint, 3, tmp_path / "elsewhere")
    assert copy.description.tolist() == ["A still face.", ""] * 2
    assert (copy.face[0], len(answers.failures)) == ("../0_watch.csv", 2)
    assert all(prompt.count("data:image/jpeg") == 3 and "xyzzy" not in prompt for prompt in server.asked)
    server.reply = lambda prompt, _: (json.dumps({"group": "md" if prompt.count("data:image") == 4 else "?"}), "stop")
    assert clip_stages.diagnose(config, server.endpoint, 2)[0].prediction.tolist() == [1, 0, 1, 0]


def test_whisper_is_not_asked_about_silence(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(8000), 8000)
    words = speech.Transcriber("openai/whisper-tiny").words
    assert speech.transcribe([tmp_path / "a.wav"], words).failures == {tmp_path / "a.wav": "empty"}


def test_whisper_stored_in_float16_runs_in_float32_with_its_guards(tmp_path, monkeypatch):
    whisper, calls = transformers.WhisperForConditionalGeneration, []
    whisper.from_pretrained("openai/whisper-tiny").half().save_pretrained(tmp_path / "half")
    transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny").save_pretrained(tmp_path / "half")
    generate = whisper.generate

    def watched(model, **options):
        calls.append((model.dtype, options["no_speech_threshold"], len(options["temperature"])))
        return generate(model, **options, max_new_tokens=5)

    monkeypatch.setattr(whisper, "generate", watched)
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.01, 16_000), 16_000)
    answers = speech.transcribe([tmp_path / "a.wav"], speech.Transcriber(str(tmp_path / "half"), "en").words)
    assert calls == [(torch.float32, 0.6, 6)]
    assert len(answers.values) + len(answers.failures) == 1


def test_the_text_stages_against_a_real_server(tmp_path):
    """SmolLM2 does not follow a scoring prompt, so this tests the protocol and the failure path."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, model = free.getsockname()[1], "HuggingFaceTB/SmolLM2-135M-Instruct"
    serve = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(serve)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        endpoint = Endpoint(f"http://127.0.0.1:{port}/v1", model, concurrency=1, max_tokens=40)
        assert "Paris" in ask(endpoint, {0: lambda: "What is the capital of France?"}, str).values[0]
        pd.DataFrame({"text": ["I sleep badly."], "total": 3}).to_csv(tmp_path / "t.csv")
        config, short = (
            mtsp_config({"data.path": tmp_path / "t.csv"}),
            Endpoint(endpoint.url, model, concurrency=1, max_tokens=4),
        )
        stages = [interview_stages.score(config, short), interview_stages.summarize(config, short)]
        for table, answers in [
            *stages,
            clip_stages.diagnose(pmlf_config({"data.path": manifest(tmp_path, 1)}), short, 0),
        ]:
            assert table.empty
            assert list(answers.failures.values()) in (["cut off"], ["unreadable"])

        # Its real replies go through the whole of `rater`: a prompt that it can follow asks it to repeat a rating.
        (tmp_path / "scale.json").write_text('{"items": [{"name": "sad", "max": 3}]}')
        (tmp_path / "score.txt").write_text('Repeat this JSON exactly, and say nothing else: {"sad": 2}')
        pd.DataFrame({"text": "I am low.", "sad": [1] * 6}).to_csv(tmp_path / "t.csv")
        named = {
            "rater.endpoint": endpoint.url,
            "rater.model": model,
            "rater.prompts": tmp_path,
            "rater.concurrency": 1,
        }
        changes = {"variants": "rater", "scale": tmp_path / "scale.json", "rater.max_tokens": 40}
        experiment = mtsp_jax.train(config.replace(named | changes), tmp_path / "run")
        found = [experiment.predict(tmp_path / "t.csv", name, overrides=named).sad for name in ("zero_shot", "rater")]
        np.testing.assert_allclose(found, [[2] * 6, [1] * 6], atol=1e-3)
    finally:
        process.kill()
        process.wait()
