"""Copies a shipped config, a scale, the paradigm or the prompts out for editing.

python -m launch.copy phq8.py|phq8.json|paradigm.toml|prompts [DESTINATION]
"""

import shutil
from pathlib import Path

from etils import epy

import psych_core
from launch import command
from psych_core.config.files import shipped_folder, shipped_names
from psych_core.errors import require, require_choice

with epy.lazy_imports():
    import mtsp_jax
    import pmlf_jax
    from pmlf_jax.recorder import paradigm


def main(overrides: command.Overrides, name: str = "", destination: str = "") -> None:
    """Copies the shipped file called `name`, or the prompts, to a destination that does not exist yet."""
    packages = [Path(package.__file__ or "").parent for package in (mtsp_jax, pmlf_jax)]
    files = {name: shipped_folder() / name for name in shipped_names()}
    files |= {path.name: path for path in sorted(Path(psych_core.__file__).parent.glob("data/scales/*.json"))}
    name = "paradigm.toml" if name == "paradigm" else Path(name).name
    require_choice("what to copy", name, [*files, "paradigm.toml", "prompts"])
    target = Path(destination or name)
    target = target / name if target.is_dir() and name != "prompts" else target
    require(not target.exists(), f"{target} exists already.")
    target.parent.mkdir(parents=True, exist_ok=True)
    if name == "prompts":
        for package in packages:
            shutil.copytree(package / "prompts", target, dirs_exist_ok=True)
    elif name == "paradigm.toml":
        target.write_text(paradigm.template(), "utf-8")
    else:
        shutil.copyfile(files[name], target)
    print(f"Wrote {target}.")


if __name__ == "__main__":
    command.run(main, arguments=2)
