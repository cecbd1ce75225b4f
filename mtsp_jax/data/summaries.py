"""Reads the MTSP authors' summaries of PDCH and CIDH, which are a table for each split."""

import dataclasses
import re
from pathlib import Path

from mtsp_jax.config import InterviewDataConfig
from mtsp_jax.data.entries import Index
from mtsp_jax.data.own_table import open_table, read_own_table
from psych_core.config import EACH_ID_A_PERSON
from psych_core.data.account import Account
from psych_core.data.scales.scale import Scale
from psych_core.errors import placed, require
from psych_core.files.cells import id_key, split_name
from psych_core.files.reading import find

SUMMARIES = "*summary_*.json"


def read_summaries(
    folder: Path, config: InterviewDataConfig, scale: Scale, account: Account, labels: bool = True
) -> Index:
    """Reads `*_summary_{train,val,test}.json`, or the `*_original_` files beside them.

    A file `*_all.json` repeats the splits, and is read only without them. In PDCH, interviews 007A and 007B count as
    one person's.
    """
    versions = {version: find(folder, f"*{version}_*.json") for version in ("summary", "original")}
    files = versions.pop(config.text_version)
    require(files, f"data.text_version: {folder} has no file like NAME_{config.text_version}_train.json.")
    for version, others in versions.items():
        for file in others:
            account.leave_out(file, f"only data.text_version={version} reads it", warns=False)
    by_split = [file for file in files if not file.stem.lower().endswith("_all")]
    for file in set(files) - set(by_split) if by_split else ():
        account.leave_out(file, "it repeats the files of the splits", warns=False)
    files = by_split or files
    is_pdch = all(file.name.lower().startswith("pdch") for file in files)
    is_cidh = all(file.name.lower().startswith("eval_summary") for file in files)
    if is_pdch:  # PDCH's people are known from its ids, and are set below.
        config = dataclasses.replace(config, person_pattern=EACH_ID_A_PERSON)
    entries = []
    for file in files:
        with placed(str(file)):
            split = split_name(file.stem.rsplit("_", 1)[1]) if by_split else ""
        table = open_table(file, config, scale)
        account.add_table(table, "table")
        for entry in read_own_table(table, config, scale, account, labels).entries:
            person = re.sub("[ab]$", "", id_key(entry.identity.id)) if is_pdch else entry.identity.person
            identity = dataclasses.replace(entry.identity, person=person, split=split)
            entries.append(dataclasses.replace(entry, identity=identity))
    # The tables' remarks on their ids and people do not hold for the corpus, whose columns are known.
    account.notes[:] = [note for note in account.notes if note.startswith("Warning: ")]
    account.leave_out_rest("it is none of the summaries' files")
    corpus = ""
    if is_pdch:
        corpus = "PDCH "
    elif is_cidh:
        corpus = "CIDH "
    return Index(corpus + ("summaries" if config.text_version == "summary" else "originals"), entries)
