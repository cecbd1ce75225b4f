"""Lists or clears the caches, some of which hold transcript text.

python -m launch.cache [list | clear [KIND]]
"""

import shutil

from launch import command
from psych_core.errors import require_choice
from psych_core.runtime.cache import KINDS, cache_folder


def main(overrides: command.Overrides, action: str = "list", kind: str = "") -> None:
    require_choice("action", action, ("list", "clear"))
    for name in [kind] if kind else KINDS:
        require_choice("kind", name, KINDS)
        folder = cache_folder(name)
        megabytes = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
        line = f"{folder}: {megabytes:,.1f} MB of {KINDS[name]}"
        if action == "clear":
            shutil.rmtree(folder)
            line = f"Cleared {line}"
        print(line)


if __name__ == "__main__":
    command.run(main, arguments=2, uses_jax=False)
