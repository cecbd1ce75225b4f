"""Rebuilds a run folder's report, and compares it with other predictions.

python -m launch.report --workdir=DIR [--compare=DIR_OR_PREDICTIONS_CSV ...]
"""

from absl import flags

from launch import command
from psych_core.errors import require

_WORKDIR = flags.DEFINE_string("workdir", None, "A finished run folder.", required=True)
_COMPARE = flags.DEFINE_multi_string("compare", [], "Another run folder, or any model's predictions.csv. Repeatable.")


def main(overrides: command.Overrides, *more_to_compare: str) -> None:
    """Rebuilds the report of `--workdir`. Positional arguments count as further values of `--compare`."""
    require(not overrides, "A report takes its config from the run folder.")
    require(_COMPARE.value or not more_to_compare, "Name what to compare with --compare.")
    print(f"Report: {command.opened(_WORKDIR.value).report([*_COMPARE.value, *more_to_compare])}")


if __name__ == "__main__":
    command.run(main, arguments=100)
