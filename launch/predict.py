"""Predicts for new people with a run folder's models.

python -m launch.predict --workdir=DIR --input=PATH --output=FILE.csv [--variant=NAME] [--evidence]
"""

from absl import flags
from etils import epy

from launch import command
from psych_core.errors import require

with epy.lazy_imports():
    from psych_core.files import outputs, writing

_WORKDIR = flags.DEFINE_string("workdir", None, "A finished run folder, or an exported model.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A transcript or recording, a folder of them, or a table.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The CSV file to write.", required=True)
_CONFIG = flags.DEFINE_string("config", None, "A config file that registers your own estimator, if it has one.")
_VARIANT = flags.DEFINE_string("variant", None, "The variant or baseline to use. By default, the report's.")
_EVIDENCE = flags.DEFINE_bool("evidence", False, "Add what drove each prediction. MTSP also writes FILE.html.")


def main(overrides: command.Overrides) -> None:
    """Predicts for `--input` with the model in `--workdir`, and writes the table to `--output`."""
    require(_OUTPUT.value.lower().endswith(".csv"), f"output: {_OUTPUT.value} must end in .csv.")
    output = outputs.Output(_OUTPUT.value, "predict", [_INPUT.value, overrides.get("rater.ratings", "")])
    command.prefetch()
    experiment = command.opened(_WORKDIR.value, _CONFIG.value)
    has_page = _EVIDENCE.value and experiment.config.method == "mtsp"
    options = {"page": output.path.with_suffix(".html")} if has_page else {}
    table = experiment.predict(_INPUT.value, _VARIANT.value, evidence=_EVIDENCE.value, overrides=overrides, **options)
    output.write(writing.as_csv(table))
    print(f"Wrote {len(table):,} rows to {output.path}, from the variant {table.attrs['variant']}.")
    if has_page:
        print(f"Wrote the evidence to {options['page']}. Both files hold transcript text.")


if __name__ == "__main__":
    command.run(main)
