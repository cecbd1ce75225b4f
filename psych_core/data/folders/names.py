"""The name of a file in a corpus's folder, with the parts of it that are known to be its id, its label and so on."""

import dataclasses
import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from psych_core.config import SMALLEST_GROUP
from psych_core.data.folders.patterns import Reading, Span
from psych_core.errors import require
from psych_core.files.cells import category, id_key, plain, spelling_key
from psych_core.files.tables import Row

WORD = re.compile(r"[^_\-. /()\[\],]+")
CLIP_FIELDS = ("task", "clip", "part", "speaker")  # These tell one example's files apart.
# These words say what kind of file it is, and nothing about whose it is or which task it records.
KINDS = re.compile(r"audios?|videos?|wavs?|sounds?|voices?|texts?|txt|transcripts?|transcriptions?", re.IGNORECASE)
_MOST_LAYOUTS = 30
_SAME_ID = (
    "If the files are of different people, set data.layout to a pattern without {id}, such as '{label}/*'. If they "
    "are one person's, put {person} in its place."
)


class Known(NamedTuple):
    """What is known beforehand of the names in a folder.

    Attributes:
        ids: The ids of the table of labels, if there is one.
        classes: The classes, from that table, the config or a trained model.
        tasks: The tasks of a trained model.
        layouts: The layouts of the folder that a model was trained on.
    """

    ids: Sequence[str] = ()
    classes: Sequence[str] = ()
    tasks: Sequence[str] = ()
    layouts: Sequence[str] = ()


@dataclass(frozen=True)
class Name:
    """A file, and how its path is read.

    Attributes:
        path: The file.
        stem: Its path in the corpus's folder, without the ending.
        spans: The parts of `stem` that are fields, such as the id and the label.
        id: The id of its example, as the table of labels spells it if there is one.
    """

    path: Path
    stem: str
    spans: Reading = ()
    id: str = ""

    @classmethod
    def of(cls, path: Path, folder: Path) -> "Name":
        """Returns the name of a file in a folder, of which nothing is known yet."""
        relative = "/".join(path.parts[len(folder.parts) :])
        return cls(path, unicodedata.normalize("NFC", relative.removesuffix(path.suffix)))

    def __str__(self) -> str:
        return self.stem + self.path.suffix

    def read_as(self, spans: Iterable[Span], example: str) -> "Name":
        """Returns the name with these fields, as a file of the example with that id."""
        return dataclasses.replace(self, spans=tuple(sorted(spans, key=lambda span: span.start)), id=example)

    @property
    def fields(self) -> dict[str, str]:
        """The value of each field."""
        return {span.field: self.stem[span.start : span.end] for span in self.spans}

    @functools.cached_property
    def rest(self) -> str:
        """The words that tell the file from its example's others, such as `interview 2` for `p01/interview_2.mp4`."""
        return words(self.without(span for span in self.spans if span.field not in CLIP_FIELDS).replace("/", " "))

    @property
    def clip(self) -> str:
        """The words of `rest` in lower case, without those such as `audio`, which only say what kind of file it is."""
        words_left = (re.sub(rf"^(?:{KINDS.pattern})(?=\d|$)", "", word) for word in self.rest.casefold().split())
        return " ".join(filter(None, words_left))

    def without(self, spans: Iterable[Span]) -> str:
        """Returns the path without some fields, each with the separator that joined it to its name."""
        stem = self.stem
        for span in sorted(spans, key=lambda span: -span.start):
            before, after = stem[: span.start], stem[span.end :]
            if after[:1] in tuple("_-. "):
                after = after[1:]
            elif before[-1:] in tuple("_-. "):
                before = before[:-1]
            stem = before + after
        return stem

    def pattern(self, shared: set[str] | None = None, other: str = "*") -> str:
        """Returns a layout that reads the path in this way. Words that are not `shared` become `other`."""

        def generalised(text: str) -> str:
            return WORD.sub(lambda word: word[0] if word[0].lower() in (shared or ()) else other, text)

        pieces, start = [], 0
        for span in self.spans:
            pieces += [generalised(self.stem[start : span.start]), f"{{{span.field}}}"]
            start = span.end
        pattern = "".join([*pieces, generalised(self.stem[start:])])
        wildcard = re.escape(other)
        return re.sub(rf"{wildcard}(?:[_\-. ,()\[\]]+{wildcard})+[)\]]?", other, pattern) + ".*"


def words(name: str) -> str:
    """Returns a file's name with its separators replaced by spaces."""
    return " ".join(re.sub(r"[_.]|(?<!\w)-|-(?![^\W\d])", " ", name).split())


def by_example(names: Iterable[Name]) -> dict[str, list[Name]]:
    """Groups names by the `id_key` of their examples."""
    groups = defaultdict(list)
    for name in names:
        groups[id_key(name.id)].append(name)
    return dict(groups)


def cells_from_names(names: Sequence[Name], row: Row) -> dict[str, str]:
    """Returns a row's cells together with what its example's files say in their paths, such as a label or a site.

    Raises InputError if they disagree.
    """
    cells = dict(row.cells)
    for name in names:
        for span in name.spans:
            column, value = plain(span.field), name.stem[span.start : span.end]
            if span.field not in ("id", *CLIP_FIELDS):
                earlier = cells.setdefault(column, value)
                require(
                    _class_key(value) in map(_class_key, [earlier, *re.split("[;；|+,，、]", earlier)]),
                    f"{name.path}: its path gives the {span.field} {value[:40]}, and {row.place or 'another file'} "
                    f"gives the id {name.id[:40]} the {span.field} {earlier[:40]}. "
                    + ("Correct one of them." if row.place else _SAME_ID),
                )
    return cells


def runs_of_words(stem: str, most: int) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each run of up to `most` words in a path. At each start, the longest comes first."""
    spans = [word.span() for word in WORD.finditer(stem)]
    for first, (start, _) in enumerate(spans):
        for _, end in reversed(spans[first : first + most]):
            yield start, end


class Classes:
    """Finds the names of classes in paths. A class such as `0` or `A` counts only as the name of a folder."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._by_key = {_class_key(name): name for name in classes}
        self._most_words = max((len(WORD.findall(name)) for name in classes), default=0)

    def named(self, text: str) -> str:
        """Returns the class that a text names, or an empty string."""
        return self._by_key.get(_class_key(text), "")

    def spans_in(self, name: Name) -> list[Span]:
        """Returns the parts of a path that name a class, outside the fields that it has already."""
        stem, spans = name.stem, list(name.spans)
        for start, end in runs_of_words(stem, self._most_words):
            text = stem[start:end]
            is_folder = f"/{stem}"[start] == "/" and stem[end : end + 1] == "/"
            is_free = all(span.end <= start or end <= span.start for span in spans)
            if is_free and self.named(text) and (is_folder or not (text.isdigit() or len(plain(text).encode()) < 2)):
                spans.append(Span("label", start, end))
        return spans[len(name.spans) :]


@functools.lru_cache(maxsize=4096)
def _class_key(name: str) -> str:
    return spelling_key(re.sub(r"[_ ]|-(?=.)", "", category(name)))


def layouts_of(names: Sequence[Name]) -> list[str]:
    """Returns the layouts that some names follow, the commonest first, for reading a new folder in the same way.

    They go into exports, so a word stays only if enough examples share it. Any other word becomes `{clip}` if an
    example has several such files, and otherwise `*`.
    """
    examples_with = Counter(
        word for word, _ in {(w, name.id) for name in names for w in WORD.findall(name.stem.lower())}
    )
    shared = {word for word, count in examples_with.items() if count >= SMALLEST_GROUP and word.isalpha()}
    patterns = [name.pattern(shared) for name in names]
    files = Counter(
        (pattern, name.id, name.path.suffix, name.fields.get("task"))
        for pattern, name in zip(patterns, names, strict=True)
    )
    with_clips = {pattern for (pattern, *_), count in files.items() if count > 1 and "{clip}" not in pattern}
    commonest = [pattern for pattern, _ in Counter(patterns).most_common(_MOST_LAYOUTS)]
    return [_with_clip(pattern) if pattern in with_clips else pattern for pattern in commonest]


def _with_clip(pattern: str) -> str:
    """Returns a pattern with `{clip}` in place of its last wildcard."""
    before, wildcard, after = pattern.removesuffix(".*").rpartition("*")
    return f"{before}{{clip}}{after}.*" if wildcard else pattern
