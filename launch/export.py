"""Exports a model for sharing, as a small folder with a model card and no records of individual people.

python -m launch.export --workdir=DIR --output=DIR [--variant=NAME]
"""

from absl import flags

from launch import command
from psych_core.errors import require

_WORKDIR = flags.DEFINE_string("workdir", None, "A finished run folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder to write, which must be new or empty.", required=True)
_CONFIG = flags.DEFINE_string("config", None, "A config file that registers your own estimator, if it has one.")
_VARIANT = flags.DEFINE_string("variant", None, "The variant to export. By default, the one that the report describes.")


def main(overrides: command.Overrides) -> None:
    """Exports the model in `--workdir` to the folder `--output`."""
    require(not overrides, "An export takes its config from the run folder.")
    path = command.opened(_WORKDIR.value, _CONFIG.value).export(_OUTPUT.value, _VARIANT.value)
    print(f"Wrote {path}. Read its model-card.md before you share it.")


if __name__ == "__main__":
    command.run(main)
