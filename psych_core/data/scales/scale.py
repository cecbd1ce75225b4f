"""Rating scales as data: items, their clusters, and the edges between clusters (MTSP, Appendices B and C)."""

import contextlib
import dataclasses
import difflib
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from psych_core.errors import InputError, placed, require
from psych_core.files.cells import number, plain
from psych_core.files.reading import parse_json, read_text

TOTAL = "total"
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.json"))}


@dataclass(frozen=True)
class Item:
    """One rated symptom. `number` is its place on the printed form, and `description` may be in several languages."""

    name: str
    min: float
    max: float
    number: int
    description: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    # Answers as words, each with its score. They act through the scores that are read, so no identity has them.
    labels: tuple[tuple[str, float], ...] = dataclasses.field(default=(), compare=False, repr=False)
    # What each score means, a line each, for a language model. They likewise act through its ratings.
    anchors: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Cluster:
    """Items that go together, and the cluster's weight in Eq. 1."""

    name: str
    items: tuple[str, ...]
    weight: float = 1.0


@dataclass(frozen=True)
class Band:
    """A range of totals that starts at `min`."""

    name: str
    min: float


@dataclass(frozen=True)
class Scale:
    """A total of `cutoff` or more screens positive. `window` is the time that it asks about: "the past week"."""

    name: str
    items: tuple[Item, ...]
    clusters: tuple[Cluster, ...] = ()
    edges: tuple[tuple[str, ...], ...] = ()
    bands: tuple[Band, ...] = ()
    cutoff: float | None = None
    window: str = dataclasses.field(default="", compare=False, repr=False)

    @property
    def names(self) -> list[str]:
        """The items' names."""
        return [item.name for item in self.items]

    @property
    def low(self) -> Float[np.ndarray, "items"]:
        """Each item's lowest score."""
        return np.array([item.min for item in self.items])

    @property
    def span(self) -> Float[np.ndarray, "items"]:
        """Each item's highest score less its lowest."""
        return np.array([item.max - item.min for item in self.items])

    def scores(self, fractions: Float[Any, "*rows items"]) -> Float[Any, "*rows items"]:
        """Scores in the scale's units, from fractions of each item's range."""
        return fractions * self.span + self.low

    def pairs_within_clusters(self) -> list[tuple[int, int, float]]:
        """Each pair of items that share a cluster, with the cluster's weight."""
        return [
            (first, second, cluster.weight)
            for cluster in self.clusters
            for first, second in itertools.combinations(sorted(map(self.names.index, cluster.items)), 2)
        ]

    def to_json(self) -> dict[str, Any]:
        """The content of a scale file."""
        return dataclasses.asdict(self)


def load_scale(name: str, encoding: str = "utf-8") -> Scale:
    """A built-in scale such as `phq8`, or a scale file."""
    if plain(name) in BUILT_IN:
        name, encoding = str(BUILT_IN[plain(name)]), "utf-8"
    path = Path(name).expanduser()
    require(path.is_file(), f"scale: {name} is neither a file nor one of {', '.join(BUILT_IN)}.")
    with placed(str(path)):
        return scale_from_json(parse_json(read_text(path, encoding), path))


def scale_from_json(content: Any) -> Scale:
    """Checks the content of a scale file. Keys and item names may be in any letter case."""
    fields = _object(content, "the scale", Scale, "items")
    shared: dict[str, Any] = {key: fields[key] for key in ("labels", "anchors") if key in fields}
    items = tuple(_item(entry, place, shared) for place, entry in enumerate(_list(fields, "items"), 1))
    require(items, "items is empty.")
    names = {plain(item.name): item.name for item in items}
    require(len(names) == len(items), "two items have the same name.")
    require(not {"", TOTAL, "id"} & set(names), "an item needs a name other than id and total.")

    def named(entries: Any, where: str) -> tuple[str, ...]:
        require(isinstance(entries, list | tuple), f"{where} must list items by name.")
        for name in entries:
            require(plain(str(name)) in names, f"{where} names {name}, which is not an item.")
        return tuple(dict.fromkeys(names[plain(str(name))] for name in entries))

    clusters = []
    for place, entry in enumerate(_list(fields, "clusters"), 1):
        cluster = _object(entry, where := f"cluster {place}", Cluster, "items")
        weight = _number(cluster.get("weight", 1), f"{where}'s weight")
        require(weight >= 0, f"{where}'s weight is negative.")
        clusters.append(Cluster(str(cluster.get("name", where)), named(cluster["items"], where), weight))
    edges = tuple(named(edge, f"edge {place}") for place, edge in enumerate(_list(fields, "edges"), 1))
    require(all(len(edge) == 2 for edge in edges), "each edge must join two different items.")
    bands = sorted(map(_band, _list(fields, "bands")), key=lambda band: band.min)
    cutoff = _number(fields["cutoff"], "cutoff") if "cutoff" in fields else None
    name, window = str(fields.get("name", "scale")), str(fields.get("window", ""))
    return Scale(name, items, tuple(clusters), edges, tuple(bands), cutoff, window)


def _item(entry: Any, place: int, shared: dict[str, Any]) -> Item:
    """Reads one item of a scale file. `shared` has the fields that the file sets for all items."""
    fields = shared | _object(entry, f"item {place}", Item, "name", "max")
    name = str(fields["name"]).strip()
    low, high = _number(fields.get("min", 0), f"{name}'s min"), _number(fields["max"], f"{name}'s max")
    require(low < high, f"{name}'s max must be above its min.")
    description, aliases = (
        tuple(filter(None, map(str, np.atleast_1d(fields.get(key, []))))) for key in ("description", "aliases")
    )
    labels = _labels(fields.get("labels", ()), name, low, high)
    on_the_form = int(_number(fields.get("number", place), f"{name}'s number"))
    return Item(
        name, low, high, on_the_form, description, aliases, labels, _anchors(fields.get("anchors", ()), low, high)
    )


def _anchors(given: Any, low: float, high: float) -> tuple[str, ...]:
    """From an object of scores and their meanings, or a list with one for each score. Other text is taken as it is."""
    if isinstance(given, Mapping):
        return tuple(f"{score}: {meaning}" for score, meaning in given.items())
    lines = tuple(map(str, given if isinstance(given, list | tuple) else [given]))
    if len(lines) != high - low + 1 or re.match(r"-?[\d.]+:", lines[0]):
        return lines
    return tuple(f"{low + step:g}: {meaning}" for step, meaning in enumerate(lines))


def _labels(given: Any, name: str, low: float, high: float) -> tuple[tuple[str, float], ...]:
    """From an object of words and their scores, from such pairs, or from a list with words for each score in turn."""
    if not isinstance(given, Mapping | list | tuple):  # A note.
        return ()
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    if pairs and all(isinstance(words, str) for words in pairs):
        require(len(pairs) == high - low + 1, f"{name} needs a label for each score from {low:g} to {high:g}.")
        pairs = [(words, low + step) for step, words in enumerate(pairs)]
    labels = []
    for pair in pairs:
        require(isinstance(pair, list | tuple) and len(pair) == 2, f"each of {name}'s labels needs words and a score.")
        words, score = reversed(pair) if re.fullmatch(r"-?[\d.]+", str(pair[0])) else pair
        labels.append((str(words), _number(score, f"the score of a label of {name}")))
        require(plain(str(words)) and low <= labels[-1][1] <= high, f"a label of {name} is empty or outside its range.")
    return tuple(labels)


def _band(entry: Any) -> Band:
    """Reads a severity band of a scale file, which is given by its name and lowest total, or by that total alone."""
    if not isinstance(entry, Mapping):
        return Band(f"from {entry}", _number(entry, "a band's start"))
    fields = _object(entry, "a band", Band, "name", "min")
    return Band(str(fields["name"]), _number(fields["min"], "a band's min"))


def _object(entry: Any, where: str, kind: Any, *needed: str) -> dict[str, Any]:
    """A JSON object's values by lower-case key. A misspelt key is refused; a note under another key is not."""
    require(isinstance(entry, Mapping), f"{where} must be a JSON object.")
    fields = {plain(key): value for key, value in entry.items() if value is not None}
    # Files of format 1 may have notes under keys that are near the later ones, such as `label`.
    known = [field.name for field in dataclasses.fields(kind) if field.compare]
    for key in fields.keys() - known:
        near = difflib.get_close_matches(key, known, 1, 0.8)
        require(not near, f"{where} has the key {key}; did you mean {''.join(near)}?")
    for key in needed:
        require(key in fields, f"{where} has no {key}.")
    return fields


def _list(fields: dict[str, Any], key: str) -> list[Any]:
    """Returns a field of a scale file that must be a list, or an empty list if it is absent."""
    require(isinstance(fields.get(key, []), list | tuple), f"{key} must be a list.")
    return list(fields.get(key, []))


def _number(value: Any, what: str) -> float:
    """Reads a finite number of a scale file. `what` names it in the error message."""
    with contextlib.suppress(InputError):
        if np.isfinite(found := number(str(value), what)):
            return found
    raise InputError(f"{what} is not a number.")
