"""Deletes a person or one of their visits: the files, the manifest's rows, and all that the caches hold of them."""

import copy

from pmlf_jax.recorder.journal import Step
from pmlf_jax.recorder.manifest import Manifest
from pmlf_jax.recorder.people import Person, Visit, now
from pmlf_jax.recorder.study import LOG, PEOPLE, Study
from pmlf_jax.recorder.visits import TAKES
from psych_core.files.cells import id_key
from psych_core.runtime.cache import file_digest


def withdraw(study: Study, manifest: Manifest, person: Person, visits: list[Visit]) -> str:
    """Deletes some visits of a person, and with the last one the person. Returns what is left to the operator."""
    folder, shared = f"{PEOPLE}/{person.folder}", copy.deepcopy(study.shared)
    takes = [take for visit in visits for slot in visit.slots for take in slot.takes]
    files = [f"{folder}/{take.file}" for take in takes]
    files += [f"{TAKES}/{path.name}" for visit in visits for path in (study.folder / TAKES).glob(f"{visit.key}-*")]
    names = [name for name, _, visit in person.examples() if visit in visits]
    hashes = [file_digest(study.folder / file) for file in files if (study.folder / file).is_file()]
    steps: list[Step] = [*(("delete", file) for file in files), ("forget", names, hashes)]

    shared.withdrawn += [take.key for take in takes]
    person.visits = [visit for visit in person.visits if visit not in visits]
    if person.visits:
        person.wants_out = True
        person.note(f"They had their visit of {visits[0].consented[:10]} deleted.")
    else:
        in_use = {id_key(name) for other, name, *_ in study.visits() if other.id != person.id}
        in_use |= {row.key() for row in shared.other_rows} - set(map(id_key, names))
        names += [name for visit in visits for name in visit.former_ids if id_key(name) not in in_use]
        shared.withdrawn += [shared.hashed(name) for name in names]
        steps += [("delete", folder), ("delete", LOG)]
    gone = set(map(id_key, names))
    shared.other_rows = [row for row in shared.other_rows if not gone & {row.key(), row.key("person")}]
    left_to_do = (
        f"Train again any model that was made since {visits[0].consented[:10]}, and delete its run folder, exports and "
        "outputs. Backups, other copies of the manifest, and the caches of other accounts and machines are not changed."
    )
    shared.log.append((now(), f"{'A visit' if person.visits else 'A person'} was withdrawn. {left_to_do}"))
    study.commit([person], steps, shared)
    manifest.notices.clear()
    manifest.update()
    if manifest.fault:
        manifest.remove_lines([take.key for take in takes] + ([] if person.visits else [f"{person.folder[-9:]}/"]))
        return f"The files are deleted and the caches cleared of them. {manifest.fault} {left_to_do}"
    return f"The files, the rows of the manifest and what the caches held of them are deleted. {left_to_do}"
