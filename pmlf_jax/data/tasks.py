"""Finds each recording's task in its path, and makes sure that a task never stands for a label."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from psych_core.data.folders.names import KINDS, Name, by_example
from psych_core.errors import InputError, listed, require
from psych_core.files.cells import id_key, plain

ONLY_TASK = "recording"


def tasks_of(recordings: Sequence[Name], model_tasks: Sequence[str], has_layout: bool) -> list[str]:
    """Returns the task of each recording: one of a trained model's, or else the one that a layout or its name gives.

    Without a layout, names count as tasks if most files have a name that other people's files share.
    """
    if len(model_tasks) == 1:
        return [model_tasks[0]] * len(recordings)
    groups = by_example(recordings)
    if model_tasks:
        return [_model_task(name, groups[id_key(name.id)], model_tasks) for name in recordings]
    if has_layout:
        return [name.fields.get("task", ONLY_TASK) for name in recordings]
    tasks = [_without_number(name.rest.casefold()) for name in recordings]
    if _are_shared(tasks, recordings):
        of_people = _words_of_people(list(groups.values()))
        kept = ([word for word in task.split() if word not in of_people] for task in tasks)
        tasks = [_without_number(" ".join(words)) for words in kept]
    return [task or ONLY_TASK for task in tasks] if _are_shared(tasks, recordings) else [ONLY_TASK] * len(recordings)


def refuse_labels_as_tasks(pairs: Iterable[tuple[str, tuple[str, ...]]], table: str) -> None:
    """Raises InputError if the task alone gives the class away. `pairs` has each clip's task and its classes."""
    labels_by_task = defaultdict(set)
    for task, classes in pairs:
        if classes:
            labels_by_task[task].add(classes)
    require(
        len(set().union(*labels_by_task.values())) < 2 or any(len(labels) > 1 for labels in labels_by_task.values()),
        f"{table}: each of the tasks ({listed(labels_by_task)}) occurs in only one class, so the model would be given "
        "the label. Name the tasks alike in every class, or set data.layout.",
    )


def _without_number(words: str) -> str:
    """Returns a name's words without the number at their end, which counts the clips of a task."""
    return re.sub(r"[\d ]+$", "", words)


def _are_shared(tasks: Sequence[str], recordings: Sequence[Name]) -> bool:
    people = Counter(task for task, _ in set(zip(tasks, (name.id for name in recordings), strict=True)))
    return len(people) > 1 and 2 * sum(people[task] > 1 for task in tasks) > len(tasks)


def _words_of_people(groups: Sequence[Sequence[Name]]) -> set[str]:
    """Returns the words that tell people apart and not one person's files, such as a site or a group in any spelling.

    Such a word is in the names of only some people, and as a rule in all of their names.
    """
    people, with_several_files, in_some_files = Counter[str](), Counter[str](), Counter[str]()
    for names in groups:
        for word, count in _word_counts(names).items():
            people[word] += 1
            with_several_files[word] += len(names) > 1
            in_some_files[word] += count < len(names)
    return {
        word for word in people if people[word] < len(groups) and 2 * in_some_files[word] <= with_several_files[word]
    }


def _word_counts(names: Collection[Name]) -> Counter[str]:
    """Counts the names that have each word."""
    return Counter(word for name in names for word in set(_without_number(name.rest.casefold()).split()))


def _model_task(name: Name, of_example: Sequence[Name], model_tasks: Sequence[str]) -> str:
    """Returns the model's task that a path names. Raises InputError if it names none.

    Its other words may be numbers, kinds of files, or words that all the example's files have.
    """
    counts = _word_counts(of_example)
    words = _without_number(name.fields.get("task", name.rest).casefold()).split()
    by_key = {plain(task): task for task in model_tasks}
    if plain(name.fields.get("task", "")) in by_key:
        return by_key[plain(name.fields["task"])]
    is_spare = [counts[word] == len(of_example) or word.isdigit() or bool(KINDS.fullmatch(word)) for word in words]
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            task = by_key.get(plain(_without_number(" ".join(words[start : start + length]))))
            if task and all(is_spare[:start] + is_spare[start + length :]):
                return task
    if ONLY_TASK in by_key and not words:
        return by_key[ONLY_TASK]
    raise InputError(f"{name.path}: name the file for one of the model's tasks, {', '.join(model_tasks)}.")
