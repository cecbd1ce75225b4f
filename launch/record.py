"""Records a paradigm in a browser on this machine. The output is a corpus for launch.train and launch.predict.

python -m launch.copy paradigm.toml
python -m launch.record --paradigm=paradigm.toml --output=DIR
"""

import signal
from pathlib import Path

from absl import flags

from launch import command
from psych_core.errors import require
from psych_core.runtime.progress import say

_PARADIGM = flags.DEFINE_string("paradigm", None, "The file of tasks and clips.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the videos and their manifest.csv.", required=True)
_PORT = flags.DEFINE_integer("port", 8642, "The port on 127.0.0.1; 0 takes any.", lower_bound=0, upper_bound=65_535)


def main(overrides: command.Overrides) -> None:
    """Serves the recording page on 127.0.0.1 until the user stops it."""
    from pmlf_jax.recorder.paradigm import read_paradigm
    from pmlf_jax.recorder.server import serve

    require(not overrides, "Recording takes no config.")
    paradigm = read_paradigm(_PARADIGM.value)

    def announce(address: str, operators: str) -> None:
        print(f"Open {address} to record, in a browser on this machine.")
        print(f"The operator's page, which participants should not see, is {operators}")
        print("Ctrl+C stops; the same command resumes.", flush=True)

    if paradigm.untranslated:
        words = ", ".join(paradigm.untranslated)
        say(f"Warning: participants will see these words in English. Give them under [words]: {words}")
    for number in (signal.SIGINT, signal.SIGTERM):  # Both signals raise KeyboardInterrupt, which ends the server.
        signal.signal(number, signal.default_int_handler)
    serve(paradigm, Path(_OUTPUT.value).expanduser(), _PORT.value, announce)


if __name__ == "__main__":
    command.run(main, every_problem=True)
