"""What the participant's page can do: begin a visit, and record or skip its clips.

The server holds a visit's state. Each action names the step that it belongs to, and is refused at any other.
"""

import secrets
from typing import Any

from pmlf_jax.recorder.journal import Step
from pmlf_jax.recorder.paradigm import Clip
from pmlf_jax.recorder.people import (
    SET_ASIDE,
    Person,
    Recording,
    Refusal,
    Slot,
    Visit,
    checked_id,
    checked_label,
    now,
    safe_file_name,
)
from pmlf_jax.recorder.study import PEOPLE, Study
from pmlf_jax.recorder.takes import INCOMPLETE, Take, faults_of
from psych_core.files.cells import id_key

TAKES = f"{PEOPLE}/.takes"  # The takes that are being recorded lie here, so that an id can change meanwhile.

Reply = dict[str, Any]


def find(study: Study, name: str) -> Reply:
    """Says how often and when an id has come, and which visit of theirs is open."""
    person = study.person(checked_id(name))
    is_from_elsewhere = any(row.key() == id_key(name) for row in study.shared.other_rows)
    if is_from_elsewhere and not person.visits:
        raise Refusal("id_taken")
    still_open = [visit for visit in person.visits if study.next_clip(visit) is not None]
    return {
        "visits": len(person.visits),
        "last_came": person.visits[-1].consented if person.visits else None,
        "open": still_open[-1].key if still_open else None,
        "opened": still_open[-1].consented if still_open else None,
    }


def consent(study: Study, name: str, label: str, visits_before: int) -> Reply:
    """Begins a visit, with the time of the consent. Nothing is stored of a person before this."""
    if find(study, name)["visits"] != visits_before:
        raise Refusal("stale")
    person = study.person(checked_id(name))
    for earlier in person.visits:
        earlier.closed, earlier.last, earlier.step = True, None, earlier.step + 1
    person.visits.append(Visit(secrets.token_hex(8), checked_label(label), study.paradigm_hash, now()))
    person.note(f"Visit {len(person.visits)} began.")
    study.commit([person])
    return state(study, person.visits[-1].key)


def state(study: Study, key: str) -> Reply:
    """Returns a visit's step, its next clip, and the clip that may be taken again with the faults of its recording."""
    person, visit = study.visit(key)
    last = None if visit.last is None else visit.slot(visit.last).recording
    return {
        "visit": key,
        "step": visit.step,
        "next": study.next_clip(visit),
        "last": visit.last if visit.paradigm == study.paradigm_hash else None,
        "was_skipped": last is None,
        "faults": last.faults if last else [],
        "has_other_visits": len(person.visits) > 1,
    }


def begin(study: Study, key: str, step: int, clip: int) -> Reply:
    """Starts a take of the next clip, or of the last again."""
    _at_step(study, key, step, clip, may_be_last=True)
    person, visit = _without_takes(study, key)
    visit.last = clip if clip == visit.last else None
    take = Take.begun(study.folder / TAKES, key, clip)
    return _advanced(study, person, visit) | {"take": take.name}


def add_piece(study: Study, key: str, name: str, offset: int, piece: bytes) -> None:
    """Stores a piece of a take."""
    take = _take(study, key, name)
    take.add(study.paradigm.clips[take.clip], offset, piece)


def finish(study: Study, key: str, name: str, size: int, starts: list[float], end: float) -> Reply:
    """Makes a take the clip's recording, unless it is incomplete or has more faults than the one before.

    Args:
        study: The study.
        key: The visit's key.
        name: The take's name, from `begin`.
        size: The number of bytes that the browser sent.
        starts: The seconds at which each stimulus came on.
        end: The second at which a sound or film ended, or 0.
    """
    take, (person, visit) = _take(study, key, name), study.visit(key)
    recording, steps = _kept(study, person, visit, take, size == take.path.stat().st_size, starts, end)
    if not recording or INCOMPLETE in (recording.faults or []):
        _advanced(study, person, visit, steps)
        raise Refusal(INCOMPLETE)
    slot = visit.slot(take.clip)
    is_worse = slot.recording is not None and len(recording.faults or []) > len(slot.recording.faults or [])
    steps += [] if is_worse else use(person, slot, recording)
    slot.is_wanted, visit.last, visit.reached = False, take.clip, max(visit.reached, take.clip + 1)
    return _advanced(study, person, visit, steps) | {"kept_earlier": is_worse}


def abandon(study: Study, key: str, name: str) -> Reply:
    """Sets aside what has arrived of a take that was interrupted."""
    _set_aside(study, _take(study, key, name))
    return state(study, key)


def skip(study: Study, key: str, step: int, clip: int) -> Reply:
    """Passes over the next clip. Any recording that it has stays."""
    _at_step(study, key, step, clip, may_be_last=False)
    person, visit = _without_takes(study, key)
    visit.slot(clip).is_wanted, visit.last, visit.reached = False, clip, max(visit.reached, clip + 1)
    return _advanced(study, person, visit)


def close(study: Study, key: str, step: int) -> Reply:
    """Ends a visit that has no clip to come. Only the operator can then have one of its clips taken again."""
    _at_step(study, key, step, None, may_be_last=False)
    person, visit = _without_takes(study, key)
    visit.closed, visit.last = True, None
    return _advanced(study, person, visit)


def use(person: Person, slot: Slot, recording: Recording) -> list[Step]:
    """Makes one of a slot's takes its recording, and sets the one before aside. Returns the steps for the files."""
    folder, steps = f"{PEOPLE}/{person.folder}", list[Step]()
    slot.set_aside.remove(recording)
    if slot.recording:
        steps.append(("move", f"{folder}/{slot.recording.file}", f"{folder}/{SET_ASIDE}/{slot.recording.file}"))
        slot.recording.file = f"{SET_ASIDE}/{slot.recording.file}"
        slot.set_aside.append(slot.recording)
    name = recording.file.removeprefix(f"{SET_ASIDE}/")
    steps.append(("move", f"{folder}/{recording.file}", f"{folder}/{name}"))
    recording.file, slot.recording = name, recording
    return steps


def takes_of(study: Study, key: str = "*") -> list[Take]:
    """Returns the unfinished takes of a visit, or of all."""
    return [Take(path) for path in sorted((study.folder / TAKES).glob(f"{key}-*.pieces"))]


def set_aside_abandoned(study: Study) -> None:
    """Keeps what a killed recorder had received of its takes."""
    visits = {visit.key: visit for *_, visit in study.visits()}
    for take in takes_of(study):
        if take.visit in visits and visits[take.visit].paradigm == study.paradigm_hash:
            _set_aside(study, take)


def _at_step(study: Study, key: str, step: int, clip: int | None, may_be_last: bool) -> None:
    """Raises a Refusal unless an action on a clip is what the visit is waiting for."""
    current = state(study, key)
    if step != current["step"] or clip not in (current["next"], *([current["last"]] if may_be_last else [])):
        raise Refusal("stale")
    if any(take.is_live for take in takes_of(study, key)):
        raise Refusal("busy")


def _without_takes(study: Study, key: str) -> tuple[Person, Visit]:
    """Sets aside a visit's abandoned takes, and returns a copy of its person with the visit."""
    for take in takes_of(study, key):
        _set_aside(study, take)
    return study.visit(key)


def _advanced(study: Study, person: Person, visit: Visit, steps: list[Step] | None = None) -> Reply:
    visit.step += 1
    study.commit([person], steps or [])
    return state(study, visit.key)


def _take(study: Study, key: str, name: str) -> Take:
    for take in takes_of(study):
        if (take.visit, take.name) == (key, name):
            return take
    raise Refusal("stale")


def _set_aside(study: Study, take: Take) -> None:
    person, visit = study.visit(take.visit)
    _, steps = _kept(study, person, visit, take, False, [], 0)
    study.commit([person], steps)


def _kept(
    study: Study, person: Person, visit: Visit, take: Take, has_all_pieces: bool, starts: list[float], end: float
) -> tuple[Recording | None, list[Step]]:
    """Adds a take to those that its clip has set aside. Returns it, if it holds video, and the steps to store it."""
    clip, pieces = study.paradigm.clips[take.clip], ("delete", f"{TAKES}/{take.path.name}")
    assembled = take.assembled(clip)
    if not assembled:
        return None, [pieces]
    video, seconds, is_whole = assembled
    stem = f"{visit.consented[:10]}_{take.clip + 1:02}_{safe_file_name(clip.task)}_{clip.number}_{take.name}"
    faults = faults_of(video, clip.speech) if is_whole and has_all_pieces else [INCOMPLETE]
    cells = _cells(clip, seconds, starts, end)
    recording = Recording(f"{SET_ASIDE}/{stem}{video.suffix}", take.name, cells, clip.speech, faults)
    visit.slot(take.clip).set_aside.append(recording)
    return recording, [("move", f"{TAKES}/{video.name}", f"{PEOPLE}/{person.folder}/{recording.file}"), pieces]


def _cells(clip: Clip, seconds: float, starts: list[float], end: float) -> dict[str, str]:
    """Returns the manifest's cells that describe a take, given when each stimulus came on and the last ended."""
    has_stimulus = bool(clip.files or clip.text)
    return {
        "task": clip.task,
        "clip": str(clip.number),
        "seconds": f"{seconds:.2f}",
        "stimulus": ";".join(file.name for file in clip.files) or ("text" if clip.text else ""),
        "stimulus_start": ";".join(f"{start:.2f}" for start in starts[: max(len(clip.files), has_stimulus)]),
        "stimulus_end": f"{min(seconds, end or seconds):.2f}" if has_stimulus else "",
        "stimulus_sound": "yes" if clip.has_sound else "no",
    }
