import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from psych_core.nn.packing import Columns, pack, pack_each, side_by_side


@given(st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=15), min_size=1, max_size=4), st.integers(1, 4))
def test_many_groups_at_once_are_packed_as_each_alone(groups, slots):
    rows, places = pack_each(side_by_side(np.concatenate(groups), np.array(list(map(len, groups)))), 12, slots)
    for lengths, row, slot in zip(groups, rows, places, strict=True):
        alone = pack(lengths, 12, slots)
        assert (row[: len(lengths)].tolist(), slot[: len(lengths)].tolist()) == (
            alone.row.tolist(),
            alone.slot.tolist(),
        )


def test_columns_follow_from_the_slots_lengths():
    columns = Columns.of(np.array([[2, 0, 3], [0, 0, 0]]), 6)
    assert columns.slot.tolist() == [[1, 1, 3, 3, 3, 0], [0] * 6]
    assert columns.position.tolist() == [[0, 1, 0, 1, 2, 0], [0] * 6]
    assert columns.take(np.array([[7, 8, 9]] * 2)).tolist() == [[7, 7, 9, 9, 9, 0], [0] * 6]
