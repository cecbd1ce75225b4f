"""Gathers the wheels that `make gpu` needs on a Linux machine without a network.

python -m benchmarks.wheels --has=packages.txt --python=3.12 --output=wheels

Run it where the project is installed with its extra `dev`. The wheels have the versions that are installed there.
"""

import importlib.metadata
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path

from absl import app, flags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from psych_core.runtime.usage import asks_for_help, usage

_HAS = flags.DEFINE_string("has", None, "That machine's output of: pip list --format=freeze", required=True)
_PYTHON = flags.DEFINE_string("python", "{}.{}".format(*sys.version_info), "That machine's version of Python.")
_MACHINE = flags.DEFINE_string("machine", "x86_64", "That machine's processor, such as aarch64.")
_OUTPUT = flags.DEFINE_string("output", "wheels", "The folder for the wheels.")
_FOR_THE_CHECKS = ("hypothesis", "pytest", "torch")
_NOT_USED = ("av",)  # Neither the demos nor the benchmarks open a recording.
_NEWEST_GLIBC = 31


def lacking(wanted: list[str], has: Mapping[str, str], python: str) -> dict[str, str]:
    """Returns the version here of each package that a machine lacks, or has in a version that does not serve.

    Args:
        wanted: The requirements.
        has: The machine's version of each of its packages, by their canonical names.
        python: Its version of Python.
    """
    environment = {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": "linux"}
    waiting, seen, found = [Requirement(text) for text in wanted], set(), {}
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name in _NOT_USED or str(requirement) in seen:
            continue
        seen.add(str(requirement))
        serves = name in has and requirement.specifier.contains(has[name], prereleases=True)
        if not serves:
            found[str(name)] = importlib.metadata.version(name)
        if serves and not requirement.extras:
            continue
        for needed in map(Requirement, importlib.metadata.requires(name) or ()):
            environments = (environment | {"extra": extra} for extra in ("", *requirement.extras))
            if not needed.marker or any(map(needed.marker.evaluate, environments)):
                waiting.append(needed)
    return dict(sorted(found.items()))


def gather(pin: str) -> None:
    """Downloads a package's wheel, or builds it here if the package is published only as source."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _NEWEST_GLIBC + 1))]
    target = [f"--python-version={_PYTHON.value}", *(f"--platform={tag}_{_MACHINE.value}" for tag in tags)]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    download = [*pip, "download", "--no-deps", "--only-binary=:all:", *target, f"--dest={_OUTPUT.value}", pin]
    if subprocess.run(download, capture_output=True).returncode:
        print(f"{pin} has no wheel for that machine, so one is built here. It serves only if it is pure Python.")
        subprocess.run([*pip, "wheel", "--no-deps", f"--wheel-dir={_OUTPUT.value}", pin], check=True)


def main(_: list[str]) -> None:
    pins = (line.split("==") for line in Path(_HAS.value).read_text().split() if "==" in line)
    has = {str(canonicalize_name(name)): version for name, version in pins}
    if not {"jax", "torch"} <= has.keys():
        sys.exit(f"Error: {_HAS.value} lists no jax or no torch. Install their builds for that accelerator first.")
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    found = lacking([*project["dependencies"], *_FOR_THE_CHECKS], has, _PYTHON.value)
    for name, version in found.items():
        gather(f"{name}=={version}")
    print(f"{_OUTPUT.value} has {len(found)} wheels. Install them with: pip install --no-deps {_OUTPUT.value}/*.whl")


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
