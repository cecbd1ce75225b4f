"""Writes named clinical measures of each example, such as pitch, pauses and response time, and their dictionary.

python -m launch.measure --config=configs/recordings.py --config.data.path=PATH --output=FILE.csv
"""

from absl import flags

from launch import command

_CONFIG = flags.DEFINE_string("config", None, "A config file, as FILE.py or FILE.py:PRESET.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The CSV file to write.", required=True)


def main(overrides: command.Overrides) -> None:
    """Measures the config's corpus, and writes the table to `--output`."""
    method, config = command.configured(_CONFIG.value, overrides)
    method.measure(config, _OUTPUT.value)


if __name__ == "__main__":
    command.run(main)
