"""Applies a frozen model and its baselines to a labelled corpus, and writes a report.

python -m launch.evaluate --workdir=DIR --input=LABELLED_CORPUS --output=DIR [--variant=NAME]
"""

from absl import flags

from launch import command

_WORKDIR = flags.DEFINE_string("workdir", None, "A finished run folder, or an exported model.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A corpus with labels, as for data.path.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the predictions and the report.", required=True)
_CONFIG = flags.DEFINE_string("config", None, "A config file that registers your own estimator, if it has one.")
_VARIANT = flags.DEFINE_string("variant", None, "The variant to use. By default, the one that the report describes.")
_OTHER_PEOPLE = flags.DEFINE_bool(
    "other_people", False, "State that an id or person which the training corpus also has is somebody else here."
)


def main(overrides: command.Overrides) -> None:
    """Evaluates the model in `--workdir` on `--input`, and prints the summary."""
    evaluation = command.opened(_WORKDIR.value, _CONFIG.value).evaluate(
        _INPUT.value, _OUTPUT.value, _VARIANT.value, overrides=overrides, other_people=_OTHER_PEOPLE.value
    )
    print(f"{evaluation.summary()}\nReport: {evaluation.path / 'report.html'}")


if __name__ == "__main__":
    command.run(main)
