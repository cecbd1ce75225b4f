"""Simulates small studies, and counts how often the intervals at the top of a report hold the truth.

python -m benchmarks.coverage [--studies=500] [--people=40] [--designs=scale,noise,two_classes,four_classes,choice]

Each study is split, scored and summarised by the code that writes a report. Its models are scikit-learn's, on invented
features. The truth is the figure that the study's own fitted models reach on a large fresh sample. The design
`choice` has 20 variants and random labels, and shows whether choosing among them flatters the headline.
"""

import sys

from absl import app, flags

from psych_core.runtime.usage import asks_for_help, usage

_STUDIES = flags.DEFINE_integer("studies", 500, "Studies of each design.")
_PEOPLE = flags.DEFINE_integer("people", 40, "People in a study.")
_SEEDS = flags.DEFINE_integer("seeds", 1, "How often each study's folds are dealt.")
_FIRST = flags.DEFINE_integer("first", 0, "The number of the first study, which seeds its data.")
_DESIGNS = flags.DEFINE_list("designs", [], "The designs to simulate. By default, all.")


def main(_: list[str]) -> None:
    from benchmarks import studies  # It imports JAX, which `--help` should not wait for.

    numbers = range(_FIRST.value, _FIRST.value + _STUDIES.value)
    for name in _DESIGNS.value or [*studies.DESIGNS, "choice"]:
        if name == "choice":
            gains = studies.gains_on_noise(numbers, _PEOPLE.value, _SEEDS.value)
            print(f"choice, as the gain over the constant:\n{gains.agg(['mean', 'sem']).round(3)}")
            continue
        shares = studies.coverage(name, numbers, _PEOPLE.value, _SEEDS.value)
        print(f"{name}: " + ", ".join(f"{interval} {share:.1%}" for interval, share in shares.items()), flush=True)


if __name__ == "__main__":
    if asks_for_help(sys.argv):
        print(usage())
    else:
        app.run(main)
