import numpy as np
import pytest

from pmlf_jax.data.faces.people import Sighting, one_persons_faces


def chosen(*frames):
    """Takes each frame's faces as a name with a place and a size, and returns the chosen face's name in each."""
    faces = one_persons_faces([[Sighting(x, 0, size) for _, x, size in frame] for frame in frames])
    return "".join("-" if face is None else frame[face][0] for frame, face in zip(frames, faces, strict=True))


A, A_ELSEWHERE, B = ("a", 0, 1), ("a", 6, 1), ("b", 3, 1)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([], ""),
        ([[A], [], [A_ELSEWHERE]], "a-a"),
        ([[A], [A, B], [B], [B, A], [A]], "aa-aa"),
        ([[A], [A], [B], [B, A], [A]], "aa-aa"),
        ([[A], [], [A_ELSEWHERE], [B, A_ELSEWHERE]], "a-aa"),
        ([[A], [A], [B, ("c", 6, 1)]], "aa-"),
        ([[A], [A, B], [B, ("c", 6, 1)], [A]], "aa-a"),
        ([[A], [A], [A, ("b", 4, 2)], [A, ("b", 4, 2)]], "--bb"),
        ([[A, ("b", 4, 2)], *[[A]] * 5], "aaaaaa"),
    ],
)
def test_one_person_is_chosen(frames, expected):
    assert chosen(*frames) == expected


def test_somebody_who_takes_an_empty_seat_stays_somebody_else():
    walk = [[("b", x, 1)] for x in np.linspace(3, 0, 7)]
    assert chosen(*[[A]] * 9, [A, B], *walk) == "a" * 10 + "-" * 7


def test_somebody_who_walks_past_in_front_stays_somebody_else():
    walk = [[("b", x, 1.1)] if abs(x) < 0.7 else [("b", x, 1.1), A] for x in np.linspace(3, -3, 11)]
    assert chosen(*[[A]] * 9, *walk) == "a" * 13 + "---" + "a" * 4


@pytest.mark.parametrize("seed", range(20))
def test_seated_people_who_are_hidden_at_random_are_never_mixed(seed):
    random = np.random.default_rng(seed)
    is_seen = random.random((60, 3)) < 0.6
    is_seen[random.integers(60)] = True
    frames = []
    for seen in is_seen:
        people = random.permutation(np.flatnonzero(seen))
        frames.append([("abc"[n], 2 * n + random.normal(0, 0.1), random.uniform(0.9, 1.1)) for n in people])
    names = chosen(*frames)
    (name,) = set(names) - {"-"}
    assert [shown == name for shown in names] == is_seen[:, "abc".index(name)].tolist()
