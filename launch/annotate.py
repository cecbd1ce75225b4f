"""Runs a model over a corpus and writes a table. The data goes to the endpoint that you name, and nowhere else.

python -m launch.annotate summarize|score|describe|diagnose --config=FILE --endpoint=URL --model=NAME --output=FILE.csv
python -m launch.annotate transcribe --config=FILE --model=openai/whisper-small --output=FILE.csv|DIR
python -m launch.annotate speakers --config=FILE --config.diarize.speakers=2 --output=DIR
python -m launch.annotate face --config=FILE [--model=BUNDLE] --output=FILE.csv
"""

from pathlib import Path
from typing import Any

from absl import flags
from etils import epy

from launch import command
from psych_core.errors import require, require_choice
from psych_core.llm.server import Endpoint

with epy.lazy_imports():
    from psych_core.files import outputs, writing
    from psych_core.llm import client

_CONFIG = flags.DEFINE_string("config", None, "A config file, as FILE.py or FILE.py:PRESET.", required=True)
_OUTPUT = flags.DEFINE_string(
    "output", None, "The CSV file to write, or a folder for speakers and transcribe.", required=True
)
_MODEL = flags.DEFINE_string("model", "", "The endpoint's model, the Whisper model, or the face model's bundle.")
_ENDPOINT = flags.DEFINE_string("endpoint", "", "An OpenAI-compatible server, such as http://127.0.0.1:8000/v1.")
_KEY = flags.DEFINE_string("key_variable", Endpoint.key_variable, "The environment variable that holds the key.")
_CONCURRENCY = flags.DEFINE_integer(
    "concurrency", Endpoint.concurrency, "The most requests to send at once.", lower_bound=1
)
_TIMEOUT = flags.DEFINE_float("timeout", Endpoint.timeout, "Seconds to wait for a reply.", lower_bound=0.001)
_RETRIES = flags.DEFINE_integer(
    "retries", Endpoint.retries, "Retries after an error. A rate limit gets 20 more.", lower_bound=0
)
_MAX_TOKENS = flags.DEFINE_integer("max_tokens", Endpoint.max_tokens, "The most tokens in a reply.", lower_bound=1)
_EXTRA_BODY = flags.DEFINE_string("extra_body", Endpoint.extra_body, "A JSON object to add to every request.")
_PROMPTS = flags.DEFINE_string("prompts", "", "A folder of edited prompts; see launch.copy.")
_FRAMES = flags.DEFINE_integer("frames", None, "Frames of each video: 8 for describe, 0 for diagnose.", lower_bound=0)
_LANGUAGE = flags.DEFINE_string("language", "", "For transcribe: the language spoken. By default it is detected.")
_WIDE = flags.DEFINE_bool("wide", False, "For score: a row for each interview, even if the corpus has labels.")
_OVERWRITE = flags.DEFINE_bool("overwrite", False, "Replace the output even if it has been corrected by hand.")
_STAGES = {
    "mtsp": ("summarize", "score", "transcribe", "speakers"),
    "pmlf": ("describe", "diagnose", "transcribe", "speakers", "face"),
}


def main(overrides: command.Overrides, stage: str = "") -> None:
    """Runs one annotation stage over the config's corpus, and writes the result to `--output`."""
    from mtsp_jax.data import annotation as interviews
    from pmlf_jax.data import annotation as clips
    from psych_core.study import correctable

    _, config = command.configured(_CONFIG.value, overrides)
    require_choice(f"the stage for {_CONFIG.value}", stage, _STAGES[config.method])
    if stage == "speakers":
        recordings = (
            interviews.recordings_by_id(config)[0] if config.method == "mtsp" else clips.recordings_by_id(config)
        )
        correctable.write_speakers(recordings, config.diarize, Path(_OUTPUT.value), _OVERWRITE.value)
        return
    if (stage, config.method) == ("transcribe", "mtsp") and not Path(_OUTPUT.value).suffix:
        require(_MODEL.value, f"model: {stage} needs --model.")
        _, texts = interviews.transcribe(config, _MODEL.value, _LANGUAGE.value or config.data.language)
        for suffix in (".vtt", ".txt"):
            names = [name for name, text in texts.values.items() if text.startswith("WEBVTT") == (suffix == ".vtt")]
            if names:
                correctable.write_each(names, texts.values.__getitem__, Path(_OUTPUT.value), suffix, _OVERWRITE.value)
        require(not texts.failures, f"some recordings have no transcript: {texts.summary()}")
        return
    require(_OUTPUT.value.lower().endswith(".csv"), f"output: {_OUTPUT.value} must end in .csv.")
    output = outputs.Output(_OUTPUT.value, "annotate", [config.data.path], _OVERWRITE.value)
    folder = Path(output.path.parent)
    if stage == "face":
        features = outputs.Output(
            folder / f"{output.path.stem}_files", "annotate", [config.data.path], _OVERWRITE.value
        )
        table, counts = clips.faces(config, _MODEL.value or config.face_model, features)
        output.write(writing.as_csv(table))
        print(*(f"{label}: {count:,}" for label, count in counts.items()), f"Wrote {output.path}.", sep="\n")
        return
    require(_MODEL.value, f"model: {stage} needs --model.")
    language = _LANGUAGE.value or config.data.language
    settings: tuple[Any, ...] = _KEY, _CONCURRENCY, _TIMEOUT, _RETRIES, _MAX_TOKENS, _EXTRA_BODY, _PROMPTS
    endpoint = Endpoint(_ENDPOINT.value, _MODEL.value, **{flag.name: flag.value for flag in settings})

    if stage == "describe":
        table, answers = clips.describe(config, endpoint, _FRAMES.value or 8, folder)
    elif stage == "transcribe" and config.method == "pmlf":
        table, answers = clips.transcribe(config, _MODEL.value, language, folder)
    else:
        if stage == "diagnose":
            table, answers = clips.diagnose(config, endpoint, _FRAMES.value or 0)
        elif stage == "transcribe":
            table, answers = interviews.transcribe(config, _MODEL.value, language)
        elif stage == "score":
            table, answers = interviews.score(config, endpoint, _WIDE.value)
        else:
            table, answers = interviews.summarize(config, endpoint)
        table["source"] = client.WRITTEN_BY + _MODEL.value

    require(answers.values or not answers.failures, f"nothing was written: {answers.summary()}")
    output.write(writing.as_csv(table))
    print(f"{answers.summary()} Wrote {output.path}.")
    require(
        not answers.failures,
        "some requests failed and are left out. Run the same command again to repeat only those requests.",
    )


if __name__ == "__main__":
    command.run(main, arguments=1)
