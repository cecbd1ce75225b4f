"""Reads a corpus, trains and evaluates every variant and baseline in a config, and writes the report.

python -m launch.train --config=configs/phq8.py [--workdir=DIR] [--config.FIELD=VALUE ...]
"""

from absl import flags

from launch import command
from psych_core.errors import require

_CONFIG = flags.DEFINE_string("config", None, "A config file, as FILE.py or FILE.py:PRESET.", required=True)
_WORKDIR = flags.DEFINE_string("workdir", None, "The run folder. By default, one under runs/ named for the config.")
_PROFILE = flags.DEFINE_bool("profile", False, "Write a JAX profiler trace into the run folder's profile/.")
_DISTRIBUTED = flags.DEFINE_bool("distributed", False, "Join the other processes of a TPU slice or a Slurm job.")
_COORDINATOR = flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, if no cluster provides it.")
_PROCESSES = flags.DEFINE_integer("processes", None, "With --coordinator: how many processes there are.")
_PROCESS_ID = flags.DEFINE_integer("process_id", None, "With --coordinator: this process's number, from 0.")


def main(overrides: command.Overrides) -> None:
    """Runs the config's experiment and prints its summary. Raises `InputError` if any run failed."""
    from psych_core.runtime import hosts

    if _DISTRIBUTED.value or _COORDINATOR.value:
        hosts.join(_COORDINATOR.value, _PROCESSES.value, _PROCESS_ID.value)
    method, config = command.configured(_CONFIG.value, overrides)
    command.prefetch()
    experiment = method.train(config, _WORKDIR.value, profile=_PROFILE.value)
    if hosts.is_writer():
        print(f"{experiment.summary()}\nReport: {experiment.path / 'report.html'}")
    failed = experiment.manifest["failed"]
    require(not failed, f"{len(failed)} run(s) failed, so their seeds have no figure. Try a lower train.learning_rate.")


if __name__ == "__main__":
    command.run(main)
