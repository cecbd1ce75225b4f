"""Provides `--help` for the commands and the benchmark, since absl's version exits with a failure status."""

import sys
from collections.abc import Sequence

from absl import flags

_HELP = {"-h", "-?", "-help", "--help", "--helpshort", "--helpfull"}


def asks_for_help(argv: Sequence[str]) -> bool:
    """Tells whether a command line contains a help flag, such as `-h` or `--help`."""
    return not _HELP.isdisjoint(argv)


def usage() -> str:
    """Returns the help text, which is the running script's docstring and the flags that the script defines."""
    lines = [(sys.modules["__main__"].__doc__ or "").strip(), ""]
    for flag in flags.FLAGS.get_key_flags_for_module(sys.argv[0]):
        default = f" Default: {flag.default_as_str}." if flag.default else ""
        lines.append(f"  --{flag.name:<14}{flag.help}{default}")
    return "\n".join(lines).strip()
