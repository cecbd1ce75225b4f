"""Reads, checks and summarises a corpus, and lists every bad row.

python -m launch.prepare --config=configs/phq8.py --config.data.path=PATH [--embed] [--output=DIR]
"""

from absl import flags

from launch import command

_CONFIG = flags.DEFINE_string("config", None, "A config file, as FILE.py or FILE.py:PRESET.", required=True)
_EMBED = flags.DEFINE_bool("embed", False, "Also fill the embedding cache.")
_OUTPUT = flags.DEFINE_string("output", None, "A folder for files.csv and turns.csv, which show what was read.")


def main(overrides: command.Overrides) -> None:
    """Checks the config's corpus and prints its summary."""
    method, config = command.configured(_CONFIG.value, overrides)
    command.prefetch()
    print(method.prepare(config, _EMBED.value, _OUTPUT.value))


if __name__ == "__main__":
    command.run(main, every_problem=True)
