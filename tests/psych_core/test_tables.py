import csv
import io
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from psych_core import InputError
from psych_core.config import limits
from psych_core.files.archives import read_members
from psych_core.files.cells import id_key, number
from psych_core.files.tables import parse_table, read_table
from psych_core.files.writing import read_csv, write_csv
from psych_core.nn.packing import pack

CELLS = st.text('ab,;|"\n 好', min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_any_saved_form_gives_the_same_cells(rows, separator, line_end, decorated):
    text = io.StringIO()
    top = [["\ufeffA study"], [], [" ID ", "Text"], ["", ""]] if decorated else [["id", "text"]]
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows([*top, *rows])
    table = parse_table(text.getvalue().encode(), "t.csv", ["id", "text"])
    assert [(row["id"], row["text"]) for row in table.rows] == rows


@pytest.mark.parametrize("suffix", [".xlsx", ".json", ".jsonl"])
def test_other_formats(tmp_path, suffix):
    table, path = pd.DataFrame({"id": [7.0], "text": ["好"]}), tmp_path / f"t{suffix}"
    table.to_excel(path, startrow=2) if suffix == ".xlsx" else table.to_json(
        path, orient="records", lines="l" in suffix
    )
    assert [(row["id"], row["text"]) for row in read_table(path, ["id", "text"]).rows] == [("7", "好")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,好".encode("gb18030"), "data.encoding"),
        (b"id,text\n1,a,b", "row 2: 3 cells"),
        (b'id,text\n1,"a\n2,b', "row 2: a quotation"),
        (b"a,b\n1,2", "no column named id"),
    ],
)
def test_ambiguous_files_name_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        parse_table(content, "t.csv", ["id", "text"])


@given(st.floats(-99, 99), st.integers(0, 999))
def test_numbers_and_ids_survive_a_spreadsheet(value, name):
    assert number(f" {value!r} ".replace(".", ","), "x") == value
    assert id_key(f"{name:04}") == id_key(f"{name}.0") == str(name)


def test_formulas_stay_text_and_come_back(tmp_path):
    table, path = (
        pd.DataFrame({"id": ["=1+1", "'=x", "-a", "007", "NA"], "truth": [-1.5, np.nan, 0, 1, 2]}),
        epath.Path(tmp_path / "t.csv"),
    )
    write_csv(path, table)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,truth\n'=1+1,-1.5\n")
    pd.testing.assert_frame_equal(read_csv(path.read_bytes(), {"truth": float}), table)


def test_limits_are_checked_before_reading(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        read_table(tmp_path / "big.csv", ["id"])
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../outside.csv", "0" * 2000)
    with pytest.raises(InputError, match="limit"):
        read_members(tmp_path / "a.zip", ["*.csv"], 1000)
    assert len(read_members(tmp_path / "a.zip", ["*.csv"], 2000)["*.csv"][1]) == 2000
    assert not (tmp_path.parent / "outside.csv").exists()


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [("t.csv", "id\n", "7\n", ""), ("t.jsonl", "", '{"id":7}\n', ""), ("t.json", "[", '{"id":7},', "{}]")],
)
def test_too_many_rows_are_refused_in_little_memory(monkeypatch, name, start, row, end):
    monkeypatch.setattr(limits, "JSON_OBJECTS", 1000)
    content = (start + row * 500_000 + end).encode()
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        parse_table(content, name, ["id"], most_rows=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(content)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=40), st.integers(1, 5))
def test_packed_sequences_never_overlap(lengths, slots):
    packing = pack(lengths, 20, slots)
    used = np.zeros((packing.rows, 20), int)
    for row, start, length in zip(packing.row, packing.start, lengths, strict=True):
        used[row, start : start + length] += 1
    assert (used.max(), used.sum()) == (1, sum(lengths))
    assert packing.slot.max() < slots
