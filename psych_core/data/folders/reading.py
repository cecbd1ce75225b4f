"""Reads a folder: finds its table of labels, and works out whose each file is and which label its path gives."""

from collections.abc import Callable, Sequence
from pathlib import Path

from psych_core.data.account import Account
from psych_core.data.folders.by_ids import Ids, with_ids
from psych_core.data.folders.by_layout import with_layouts, with_stored_layouts
from psych_core.data.folders.names import Classes, Known, Name, by_example, layouts_of
from psych_core.errors import require
from psych_core.files import tables
from psych_core.files.cells import plain
from psych_core.files.reading import is_hidden

_TABLE_NAMES = ("labels", "label", "scores", "participants")


def labels_table(folder: Path, by_name_only: bool = False) -> Path | None:
    """Returns the table of labels at the top of a folder, or None if there is no table.

    A table with a name such as `labels` or `scores` is preferred. Raises InputError if several tables qualify.
    """
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in tables.SUFFIXES and not is_hidden(file))
    # BIDS describes the columns of participants.tsv in a file participants.json.
    files = [file for file in files if not (file.suffix == ".json" and file.with_suffix(".tsv") in files)]
    named = [file for file in files if plain(file.stem) in _TABLE_NAMES]
    candidates = named if named or by_name_only else files
    require(len(candidates) < 2, f"{folder} has several tables. Name the one with the labels, or call it labels.csv.")
    return candidates[0] if candidates else None


def named_files(
    account: Account, files: Sequence[Path], layout: str, known: Known, guess: Callable[[list[Name]], list[Name]]
) -> list[Name]:
    """Returns the files that belong to an example, each with its id and fields. The others are left out.

    The user's layout decides. Without one, the table's ids do, then the layouts of training, and at last `guess`.

    Args:
        account: The account of the folder, which gets the layouts that were found.
        files: The files of the kinds that are read.
        layout: The config's `data.layout`, which may be several patterns with semicolons between them.
        known: What is known of the names.
        guess: Gives ids to names by a method's own rules.
    """
    names, ids = [Name.of(file, account.root) for file in files], Ids(known.ids)
    if layout:
        read = with_layouts(names, [pattern for pattern in layout.split(";") if pattern.strip()], known)
        require(
            read or not names,
            f"data.layout: no file fits {layout}. It is matched to whole paths in {account.root}, such as "
            f"{min(map(str, names), default='')}.",
        )
        _leave_out_others(account, names, read, "it does not fit data.layout")
        if known.ids:
            names, read = read, [name.read_as(name.spans, ids.named(name.id)) for name in read if ids.named(name.id)]
    elif known.ids:
        read = _with_labels(with_ids(names, ids), Classes(known.classes))
    else:
        read = with_stored_layouts(names, known) or (guess(names) if names else [])
    if known.ids and read:
        _leave_out_others(account, names, read, "no id in the table fits its name")
    account.layouts = layouts_of(read)
    return read


def _leave_out_others(account: Account, names: Sequence[Name], read: Sequence[Name], reason: str) -> None:
    for path in {name.path for name in names} - {name.path for name in read}:
        account.leave_out(path, reason)


def _with_labels(names: list[Name], classes: Classes) -> list[Name]:
    """Marks the classes in the names as their labels, unless most examples have files of several.

    Such words are tasks, as when everybody recalls a `happy` and a `sad` event. Numbers are left alone, since folders
    1 and 2 need not be the classes 1 and 2.
    """
    labelled = []
    for name in names:
        spans = [span for span in classes.spans_in(name) if not name.stem[span.start : span.end].isdigit()]
        labelled.append(name.read_as([*name.spans, *spans], name.id) if spans else name)
    groups = by_example(name for name in labelled if "label" in name.fields).values()
    with_several = sum(len({classes.named(name.fields["label"]) for name in group}) > 1 for group in groups)
    return names if 2 * with_several > len(groups) else labelled
