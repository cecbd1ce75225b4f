"""Lists or clears the caches, some of which hold transcript text, or removes one person from them.

python -m launch.cache [list | clear [KIND]]
python -m launch.cache forget --config=FILE --config.data.path=PATH ID
"""

import shutil

from absl import flags

from launch import command
from psych_core.data import owners
from psych_core.errors import require, require_choice
from psych_core.runtime.cache import KINDS, cache_folder

_CONFIG = flags.DEFINE_string("config", None, "For forget: the config file that the corpus was read with.")


def main(overrides: command.Overrides, action: str = "list", argument: str = "") -> None:
    """Prints the size of each cache, clears caches, or removes one person's entries, as `action` says."""
    require_choice("action", action, ("list", "clear", "forget"))
    if action == "forget":
        _forget(overrides, argument)
        return
    for kind in [argument] if argument else KINDS:
        require_choice("kind", kind, KINDS)
        require(
            action == "list" or argument != "owners",
            "Without the record of owners, forget could no longer find a person's entries. Clear all the caches.",
        )
        folder = cache_folder(kind)
        megabytes = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
        line = f"{folder}: {megabytes:,.1f} MB of {KINDS[kind]}"
        if action == "clear":
            shutil.rmtree(folder)
            line = f"Cleared {line}"
        print(line)


def _forget(overrides: command.Overrides, name: str) -> None:
    """Removes the cache entries of the id or person called `name`, and prints how many there were."""
    require(_CONFIG.value and name, "forget needs --config, and the id or the person to remove.")
    _, config = command.configured(_CONFIG.value or "", overrides)
    removed = owners.forget(owners.origin_of(config.data.path), name)
    require(
        removed,
        f"The caches know no id or person {name} in {config.data.path or 'any DataFrame'}. Check the id and "
        "data.path, or remove everybody with: python -m launch.cache clear",
    )
    counts = ", ".join(f"{count:,} in {kind}" for kind, count in removed.items())
    print(f"Removed the entries of {name}: {counts}.")
    print("Remove the person from the corpus too. Run folders and outputs that have them are not changed.")


if __name__ == "__main__":
    command.run(main, arguments=2)
