"""Packages to install. The configs go inside `psych_core`, so that they never hide a user's own `configs`."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["psych_core*", "mtsp_jax*", "pmlf_jax*", "launch*"]),
        "psych_core.shipped_configs",
    ],
    package_dir={"psych_core.shipped_configs": "configs"},
    package_data={"": ["prompts/*.txt", "page/*", "words/*", "*.json", "*.html", "*.txt", "*.toml"]},
)
