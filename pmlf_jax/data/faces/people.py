"""Tells the people in a video apart by where their faces are, and chooses the one whose face is used.

Faces are not recognised. A face is the person's who was last seen at about that place and size. One that turns up
elsewhere is somebody new, unless it is alone and only one person has been seen so far.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_CLEARLY_LARGER = 1.15**2  # Of two people who fill about as much of the picture, the one who came first is used.


class Sighting(NamedTuple):
    """A face in one frame. All lengths have the same unit, which may be any.

    Attributes:
        x: The horizontal position of the face's centre.
        y: Its vertical position.
        size: The face's width.
        is_usable: Whether the face was measured well enough to count in the choice of a person.
    """

    x: float
    y: float
    size: float
    is_usable: bool = True


@dataclass(eq=False)
class _Person:
    """A person's sightings, and their positions among the faces of each frame, by the frame's number."""

    sightings: dict[int, Sighting] = field(default_factory=dict)
    faces: dict[int, int] = field(default_factory=dict)

    @property
    def area(self) -> float:
        """The area of the face, summed over the frames."""
        return sum(sighting.size**2 for sighting in self.sightings.values() if sighting.is_usable)

    def distance(self, frame: int, sighting: Sighting) -> float:
        """Returns how far a face is from where this person is expected. A face's width away, or twice as large, is 1.

        A face that is moving may stop or go on. That keeps somebody who walks past apart from somebody who sits.
        """
        last = next(reversed(self.sightings.values()))
        shift = math.hypot(sighting.x - last.x, sighting.y - last.y)
        if frame - 1 in self.sightings and frame - 2 in self.sightings:
            earlier = self.sightings[frame - 2]
            shift = min(shift, math.hypot(sighting.x - 2 * last.x + earlier.x, sighting.y - 2 * last.y + earlier.y))
        return math.hypot(shift / max(sighting.size, last.size), math.log2(sighting.size / last.size))


def one_persons_faces(frames: Sequence[Sequence[Sighting]]) -> list[int | None]:
    """Returns which of each frame's faces is the chosen person's, or None where that person is not seen.

    The chosen person is the one whose face fills most of the picture, summed over all frames. So somebody who starts
    the camera and leaves is not chosen, and neither is somebody who sits in the background.
    """
    if all(len(sightings) < 2 for sightings in frames):
        return [0 if sightings else None for sightings in frames]
    chosen, *others = _with_the_lone_person_joined(_people_by_place(frames), frames)
    largest = max(others, key=lambda person: person.area)
    if largest.area > _CLEARLY_LARGER * chosen.area:
        chosen = largest
    return [chosen.faces.get(frame) for frame in range(len(frames))]


def _people_by_place(frames: Sequence[Sequence[Sighting]]) -> list[_Person]:
    """Gives each face to the nearest person, and returns the people in the order in which they came.

    Those who were in the previous frame choose first, so that nobody becomes another by moving into an empty seat.
    """
    people: list[_Person] = []
    for frame, sightings in enumerate(frames):
        candidates = []
        for number, person in enumerate(people):
            was_absent = frame - 1 not in person.faces
            for face, sighting in enumerate(sightings):
                distance = person.distance(frame, sighting)
                if distance < 1:
                    candidates.append((was_absent, distance, number, face))
        owners: dict[int, _Person] = {}
        for _, _, number, face in sorted(candidates):
            if face not in owners and people[number] not in owners.values():
                owners[face] = people[number]
        for face, sighting in enumerate(sightings):
            if face not in owners:
                owners[face] = _Person()
                people.append(owners[face])
            owners[face].sightings[frame] = sighting
            owners[face].faces[frame] = face
    return people


def _with_the_lone_person_joined(people: list[_Person], frames: Sequence[Sequence[Sighting]]) -> list[_Person]:
    """Joins the first people into one, for as long as each turns up alone and is never seen beside an earlier one."""
    first, *later = people
    while later:
        arrival = min(later[0].faces)
        if len(frames[arrival]) > 1 or first.faces.keys() & later[0].faces.keys():
            break
        first.sightings |= later[0].sightings
        first.faces |= later.pop(0).faces
    return [first, *later]
