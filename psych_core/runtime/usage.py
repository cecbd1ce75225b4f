"""`--help` for the commands and the benchmark. absl's own ends with the status of a failure."""

import sys
from collections.abc import Sequence

from absl import flags

_HELP = {"-h", "-?", "-help", "--help", "--helpshort", "--helpfull"}


def asks_for_help(argv: Sequence[str]) -> bool:
    """Whether any word of a command line does."""
    return not _HELP.isdisjoint(argv)


def usage() -> str:
    """The running script's docstring and its own flags."""
    lines = [(sys.modules["__main__"].__doc__ or "").strip(), ""]
    for flag in flags.FLAGS.get_key_flags_for_module(sys.argv[0]):
        default = f" Default: {flag.default_as_str}." if flag.default else ""
        lines.append(f"  --{flag.name:<14}{flag.help}{default}")
    return "\n".join(lines).strip()
