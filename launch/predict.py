"""Predicts for new people with a run folder's models.

python -m launch.predict --workdir=DIR --input=PATH --output=FILE.csv [--variant=NAME] [--evidence]
"""

from absl import flags

from launch import command
from psych_core.errors import require
from psych_core.runs.checksums import OUTPUTS
from psych_core.runs.outputs import absolute, write_csv

_WORKDIR = flags.DEFINE_string("workdir", None, "A finished run folder, or an exported model.", required=True)
_INPUT = flags.DEFINE_string("input", None, "A transcript or recording, a folder of them, or a table.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The CSV file to write.", required=True)
_VARIANT = flags.DEFINE_string("variant", None, "The variant or reference to use. By default, the first variant.")
_EVIDENCE = flags.DEFINE_bool("evidence", False, "Add what drove each prediction. MTSP also writes FILE.html.")


def main(overrides: command.Overrides) -> None:
    experiment, output = command.opened(_WORKDIR.value), absolute(_OUTPUT.value)
    require(output.suffix.lower() == ".csv", f"output: {output} must end in .csv.")
    require(output != absolute(_INPUT.value), f"output: {output} is the input.")
    require(
        output.parent != experiment.path or output.name not in OUTPUTS, f"output: {output} is the run folder's own."
    )
    has_page = _EVIDENCE.value and experiment.config.method == "mtsp"
    options = {"page": output.with_suffix(".html")} if has_page else {}
    table = experiment.predict(_INPUT.value, _VARIANT.value, evidence=_EVIDENCE.value, overrides=overrides, **options)
    write_csv(output, table)
    print(f"Wrote {len(table):,} rows to {output}, from the variant {table.attrs['variant']}.")


if __name__ == "__main__":
    command.run(main)
