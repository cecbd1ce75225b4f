import pytest

from psych_core import InputError
from psych_core.data.visits import visit_order


@pytest.mark.parametrize(
    "cells",
    [
        ("10", "2", "1"), ("Week 12", "week 4", "Baseline"), ("V3", "v2", "V1"), ("C", "b", "A"),
        ("visit-3", "visit-2", "visit-1"), ("week-12", "week-8", "week-0"), ("2.2024", "11.2023", "3.2023"),
        ("2024-01", "2023-11", "2023-02"), ("Feb 2024", "Nov 2023", "Mar 2023"), ("2024", "2023", "2021"),
        ("follow-up", "Post", "PRE"), ("2024-03-01", "2024-2-5", "2023-12-31 00:00:00"),
        ("01.03.2024", "13.02.2024", "31.12.2023"), ("3/1/24", "2/13/24", "12/31/23"),
        ("1 March 2024", "5-Feb-24", "Dec 31, 2023"), ("2024年3月1日", "2024/2/5", "2023.12.31"),
    ],
)  # fmt: skip
def test_visits_as_people_write_them(cells):
    assert visit_order([*cells, ""], list("pppq"), list("abcd")) == ["3", "2", "1", ""]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("01/02/2024", "02/01/2024"), "whether day or month"),
        (("week 6", "month 3"), "several units"),
        (("post", "3 months"), "whether post comes before or after"),
        (("week-2", "week 4"), "may be a minus sign"),
        (("11.23", "02.24"), "a day or a month"),
        (("2023.1", "2023.9"), "lost a final zero"),
        (("1", "1.0"), "b: .* that visit twice"),
        (("2024-01-01", "later"), "b: .* every one as a date"),
    ],
)
def test_visits_in_doubt_name_the_cause(cells, cause):
    with pytest.raises(InputError, match=cause):
        visit_order(cells, list("pp"), list("ab"))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("screening", "baseline", "week 8"), ("week 4", "week 8"), "0 1 2 2 3"),
        (("week -2", "week 0", "week 8"), ("week -2", "week 8"), "0 1 2 0 2"),
        (("follow-up 1", "post", "baseline"), ("post", "follow-up 2"), "3 2 1 2 3"),
        (("screening", "1", "2"), ("2", "3"), "0 1 2 2 3"),
        (("2024-01-05", "2024-03-01", "2024-05-01"), ("", "2024-06-01"), "1 2 3 - 2"),
    ],
)
def test_only_the_baseline_is_visit_1(first, second, expected):
    order = visit_order([*first, *second], list("pppqq"), list("abcde"))
    assert " ".join(number or "-" for number in order) == expected
