"""What the operator's page shows and can do. Each change is made whole or not at all, and is logged."""

import datetime
from pathlib import Path
from typing import Any

from pmlf_jax.recorder import visits
from pmlf_jax.recorder.journal import Step
from pmlf_jax.recorder.manifest import Manifest, changes
from pmlf_jax.recorder.people import SESSION, Person, Refusal, Slot, Visit, checked_id, checked_label, key_of
from pmlf_jax.recorder.study import PEOPLE, Study
from pmlf_jax.recorder.takes import faults_of
from psych_core.data.person_ids import ids_of_visits
from psych_core.errors import listed, require
from psych_core.files.cells import id_key

_LATEST_CHANGES = 200

Reply = dict[str, Any]


def overview(study: Study, manifest: Manifest) -> Reply:
    """Returns every visit with its progress, what needs the operator's attention, and the latest changes."""
    rows = []
    for person, _, number, visit in study.visits():
        recordings = [slot.recording for slot in visit.slots if slot.recording]
        rows.append(
            {
                "id": person.id,
                "visit": visit.key,
                "number": number,
                "consented": visit.consented,
                "label": visit.label,
                "recorded": len(recordings),
                "clips": _number_of_clips(study, visit),
                "skipped": (_number_of_clips(study, visit) if visit.closed else visit.reached) - len(recordings),
                "poor": sum(bool(recording.faults) for recording in recordings),
                "wanted": sum(slot.is_wanted for slot in visit.slots),
                "is_open": study.next_clip(visit) is not None,
            }
        )
    notices = [*filter(None, [manifest.fault]), *manifest.notices, *study.damaged.values()]
    for person in (person for person in study.people.values() if person.wants_out):
        notices.append(
            f"{person.id} had a visit deleted, and has others. Ask whether they withdraw from the whole study."
        )
    if alike := ids_of_visits([person.id for person in study.people.values()]):
        notices.append(f"The ids {listed(alike)} look like one person's visits. If they are, merge them.")
    return {"visits": rows, "notices": notices, "log": changes(study)[::-1][:_LATEST_CHANGES]}


def clips_of(study: Study, key: str) -> Reply:
    """Returns each clip of a visit with its takes and their faults, which are measured first where they are unknown."""
    person, visit = study.visit(key)
    unmeasured = [take for slot in visit.slots for take in slot.takes if take.faults is None]
    for take in unmeasured:
        take.faults = faults_of(study.folder / PEOPLE / person.folder / take.file, take.has_speech)
    if unmeasured:
        study.commit([person])
    is_current, clips = visit.paradigm == study.paradigm_hash, []
    for place in range(_number_of_clips(study, visit)):
        slot = visit.slots[place] if place < len(visit.slots) else Slot()
        takes = [
            {
                "key": take.key,
                "seconds": take.cells["seconds"],
                "faults": take.faults,
                "is_used": take is slot.recording,
            }
            for take in slot.takes
        ]
        is_to_come = place >= visit.reached and not visit.closed
        clips.append(
            {"name": _name(study, visit, place), "takes": takes, "is_wanted": slot.is_wanted, "is_to_come": is_to_come}
        )
    return {"clips": clips, "can_record": is_current}


def set_label(study: Study, key: str, label: str) -> None:
    """Changes a visit's label."""
    (person, visit), label = study.visit(key), checked_label(label)
    if label != visit.label:
        person.note(f"The label of {_when(visit)} was changed from {visit.label or 'none'} to {label or 'none'}.")
        visit.former_labels.append(visit.label)
        visit.label, visit.version = label, visit.version + 1
        study.commit([person])


def want(study: Study, key: str, clip: int, is_wanted: bool) -> None:
    """Asks for a clip to be recorded when the person next enters their id, or takes that back."""
    person, visit = study.visit(key)
    require(visit.paradigm == study.paradigm_hash, "This visit began with other tasks or clips. Use that paradigm.")
    require(clip < len(study.paradigm.clips), "The paradigm has no such clip.")
    visit.slot(clip).is_wanted = is_wanted
    person.note(f"{_name(study, visit, clip)} of {_when(visit)} is {'' if is_wanted else 'no longer '}to be recorded.")
    study.commit([person])


def use_take(study: Study, key: str, clip: int, take: str) -> None:
    """Makes a take that was set aside the clip's recording."""
    person, visit = study.visit(key)
    chosen = [other for slot in visit.slots[clip : clip + 1] for other in slot.set_aside if other.key == take]
    if not chosen:
        raise Refusal("stale")
    steps = visits.use(person, visit.slots[clip], chosen[0])
    visit.slots[clip].is_wanted, visit.reached = False, max(visit.reached, clip + 1)
    person.note(f"Another take is used for {_name(study, visit, clip)} of {_when(visit)}.")
    study.commit([person], steps)


def change_id(study: Study, key: str, name: str, all_visits: bool, may_merge: bool) -> Reply:
    """Gives a visit, or all of its person's, to another id. If somebody has that id, `may_merge` has to be set."""
    (source, visit), name = study.visit(key), checked_id(name)
    if id_key(name) == id_key(source.id):
        source.note(f"The id was respelled from {source.id} to {name}.")
        source.id = name
        study.commit([source])
        return {}
    target = study.person(name)
    if visits.find(study, name)["visits"] and not may_merge:
        return {"is_taken": target.id, "dates": [other.consented for other in target.visits]}
    moving = list(source.visits) if all_visits else [visit]
    ids_before = {other.key: example for person in (source, target) for example, _, other in person.examples()}
    source.visits = [other for other in source.visits if other not in moving]
    steps = _moves(study, source, target, moving)
    action = "merged into" if target.visits else "renamed"
    target.visits = sorted(
        [*target.visits, *moving], key=lambda other: datetime.datetime.fromisoformat(other.consented)
    )
    for example, _, other in (*source.examples(), *target.examples()):
        other.former_ids += [ids_before[other.key]] if example != ids_before[other.key] else []
    if source.visits:
        source.note(f"{_when(visit).capitalize()} was somebody else's, and was moved.")
        target.note(f"{_when(visit).capitalize()} was moved here from another id.")
    else:
        target.log += source.log
        target.wants_out |= source.wants_out
        target.note(f"{source.id} was {action} {target.id}.")
    study.commit([source, target], steps)
    return {}


def _moves(study: Study, source: Person, target: Person, moving: list[Visit]) -> list[Step]:
    """Returns the steps that move some visits' files, and any other files if the person has no visit left."""
    old, new = (Path(PEOPLE, person.folder) for person in (source, target))
    takes = {take.file: take for visit in moving for slot in visit.slots for take in slot.takes}
    files = set(takes)
    if not source.visits:
        found = (path for path in (study.folder / old).rglob("*") if path.is_file())
        files |= {path.relative_to(study.folder / old).as_posix() for path in found} - {SESSION}
    taken = {path.name for path in (study.folder / new).rglob("*")}
    steps: list[Step] = []
    for file in sorted(files):
        free = Path(file)
        if file in takes and key_of(file) != takes[file].key:  # An earlier release's file was known by its path.
            free = free.with_stem(f"{free.stem}_{takes[file].key}")
        elif free.name in taken:
            free = free.with_stem(f"{free.stem}_{moving[0].key}")
        if file in takes:
            takes[file].file = free.as_posix()
        steps.append(("move", (old / file).as_posix(), (new / free).as_posix()))
    return steps


def _number_of_clips(study: Study, visit: Visit) -> int:
    return len(study.paradigm.clips) if visit.paradigm == study.paradigm_hash else len(visit.slots)


def _name(study: Study, visit: Visit, place: int) -> str:
    """Returns what a visit's clip is called, such as `Part 3 (Reading 1)`."""
    if visit.paradigm == study.paradigm_hash:
        clip = study.paradigm.clips[place]
        return f"Part {place + 1} ({clip.task} {clip.number})"
    return f"Part {place + 1}"


def _when(visit: Visit) -> str:
    return f"the visit of {visit.consented[:16].replace('T', ' ')}"
