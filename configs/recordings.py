"""Trains PMLF on raw recordings: a folder of videos or sound files with a table of labels, or a manifest of them.

    python -m launch.train --config=configs/recordings.py --config.data.path=FOLDER

The models are those of `custom_clips.py`, with Whisper's encoder for the voice. Videos need the extra `face`. To use
the words too, add `--config.data.transcriber=openai/whisper-small`. Without a path it trains on a synthetic demo,
which has no sound, in about two minutes on two cores. docs/videos.md is the guide.
"""

from ml_collections import ConfigDict

from pmlf_jax import Config, presets
from psych_core.config.files import own_variants


def get_config(preset: str = "") -> ConfigDict:
    return presets.finish(
        Config(variants=own_variants(preset)).replace(presets.SMALL_CORPUS | {"speech.name": "openai/whisper-base"}),
        preset,
    )
