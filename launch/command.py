"""The parts that all commands share: config flags, `--help`, and short error messages.

A command imports the methods only once it runs, so that `--help` does not wait for JAX.
"""

import errno
import importlib
import logging
import os
import re
import signal
import sqlite3
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from absl import app, flags

from psych_core.config.fields import dotted
from psych_core.config.files import load_config
from psych_core.errors import InputError, require, require_choice
from psych_core.runtime import preemption
from psych_core.runtime.allocator import reuse_freed_memory
from psych_core.runtime.cache import keep_compiled_programs, remove_scratch
from psych_core.runtime.usage import asks_for_help, usage

Overrides = dict[str, str]
_PACKAGES = {"mtsp": "mtsp_jax", "pmlf": "pmlf_jax"}
_QUIET = {  # Each library reads its variable when it is imported. A value that the user has set is kept.
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
_FIELDS_HELP = (
    "Set any field of the config with --config.FIELD=VALUE, such as --config.data.path=interviews.csv.\n"
    "docs/config.md explains every field, and --config=FILE.py --help lists them with their values."
)


def package(method: Any) -> ModuleType:
    """Imports and returns the package that implements a method, `mtsp` or `pmlf`."""
    require_choice("method", method, _PACKAGES)
    return importlib.import_module(_PACKAGES[method])


def configured(name: str, overrides: Overrides) -> tuple[ModuleType, Any]:
    """Loads a config file, and returns its method's package and the config with `--config.FIELD` flags applied."""
    config = load_config(name)
    method = package(config.get("method") if hasattr(config, "get") else getattr(config, "method", None))
    return method, method.Config.of(config).replace(overrides)


def prefetch() -> None:
    """Begins to load, on another core, what a command that reads a corpus will need once its imports are done."""
    from psych_core.encoders.languages import load_identifier

    load_identifier()


def opened(workdir: str, config: str | None = None) -> Any:
    """Opens a run folder of either method, and returns its `Experiment`.

    A run folder never names code to run. A user's own estimator is registered by running the `config` file first.
    """
    if config:
        load_config(config)
    from psych_core.runs.manifest import read_manifest

    return package(read_manifest(workdir).get("method")).load(workdir)


def run(main: Callable[..., None], arguments: int = 0, every_problem: bool = False) -> None:
    """Parses the command line and calls `main(overrides, *arguments)`.

    A user's mistake ends the program with status 1 and a short message, without a traceback.

    Args:
        main: The command. It receives the `--config.FIELD` flags as a dict, and then the positional arguments.
        arguments: The most positional arguments that the command accepts.
        every_problem: Whether to print all lines of an `InputError`, and not only the first.
    """
    overrides: Overrides = {}

    def parse(argv: list[str]) -> list[str]:
        """Moves the `--config.FIELD` flags into `overrides`, answers `--help`, and lets absl parse the rest."""
        rest, words = [], iter(argv)
        for word in words:
            if word.startswith("--config."):
                field, equals_sign, value = word.removeprefix("--config.").partition("=")
                overrides[field] = value if equals_sign else next(words, "true")
            else:
                rest.append(word)
        if asks_for_help(argv):
            print(_help(rest, overrides))
            sys.exit(0)
        return app.parse_flags_with_usage(rest)

    def guarded(argv: list[str]) -> None:
        """Calls `main`, and turns signals, input errors and storage errors into short messages."""
        if not flags.FLAGS["verbosity"].present:
            _quieten_libraries()
        sys.unraisablehook = _ignore_closed_event_loop
        signal.signal(signal.SIGTERM, _save_and_stop)
        signal.signal(signal.SIGINT, _stop)
        try:
            require(len(argv) - 1 <= arguments, f"unexpected argument {argv[-1]!r}. Flags are written --name=value.")
            keep_compiled_programs()
            main(overrides, *argv[1:])
        except preemption.Preempted:
            _stop(signal.SIGTERM, None)
        except InputError as error:
            first, *others = str(error).splitlines()
            hint = f" ({len(others)} more; launch.prepare lists all of a corpus's)" if others else ""
            sys.exit(f"Error: {error}" if every_problem else f"Error: {first}{hint}")
        except Exception as error:
            if not _is_storage_fault(error):
                raise
            sys.exit(
                f"Error: a file could not be written or read: {_cause(error)}. Fix that and run the command again."
            )

    reuse_freed_memory()
    app.run(guarded, flags_parser=parse)


def _help(argv: list[str], overrides: Overrides) -> str:
    """Returns the text of `--help`. If the command line names a config file, the text lists its fields too."""
    if "config" not in flags.FLAGS:
        return usage()
    name = re.search(r"--config[=\n](.+)", "\n".join(argv))
    if not name:
        return f"{usage()}\n\n{_FIELDS_HELP}"
    try:
        _, config = configured(name[1], overrides)
    except InputError as error:
        sys.exit(f"Error: {error}")
    fields = (f"  --config.{field}={value!r}" for field, value in dotted(config).items())
    return "\n".join([usage(), "", f"The fields of {name[1]}, which docs/config.md explains:", *fields])


def _quieten_libraries() -> None:
    """Silences the libraries' logs, warnings and progress bars. `--verbosity=0` keeps them.

    Errors are silenced too, because Orbax logs a traceback for each error that it also raises.
    """
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)
    logging.disable(logging.ERROR)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")


def _save_and_stop(number: int, frame: Any) -> None:
    """Handles SIGTERM by asking training to stop after its next checkpoint, or else by stopping at once."""
    if not preemption.ask_to_stop():
        _stop(number, frame)
    os.write(2, b"\nStopping once this epoch is saved. A second signal stops at once.\n")


def _stop(number: int, _: Any) -> NoReturn:
    """Ends the process at once, with the exit status of the signal `number`.

    This is safe because every write is either complete or absent. A normal exit would wait for the libraries' threads.
    """
    remove_scratch()
    os.write(2, b"\nStopped. Run the same command to continue from the last checkpoint.\n")
    os._exit(128 + number)


def _ignore_closed_event_loop(unraisable: Any) -> None:
    """Reports an exception that Python cannot raise, unless it is "Event loop is closed".

    After one read or write fails, Orbax's other ones report to an event loop that it has already closed.
    """
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _is_storage_fault(error: Exception) -> bool:
    """Returns whether an error comes from reading or writing files.

    The message is searched too, because Orbax and ArrayRecord report a full disk with their own error types.
    """
    full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return full or isinstance(error, OSError | sqlite3.OperationalError)


def _cause(error: Exception) -> str:
    """Returns the first line of an error's message, cut to 200 characters."""
    return str(error).splitlines()[0][:200].rstrip(".")
