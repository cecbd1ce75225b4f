"""Gives a video's frames their times, and measures how much of its picture is there and how much is lost."""

import bisect
import itertools
import math
import statistics

_REORDERED_SECONDS = 0.5  # Frames leave the decoder up to this much later than their packets enter it.
_LONG_PAUSE = 1.5  # A pause of this many times the usual one has room for a missing frame.


class Timeline:
    """A clock that never goes back, whether a timestamp is missing, starts again or jumps.

    A pause between two frames counts as lost only if it comes with damage. Otherwise it is a picture that stands still,
    as in a screen recording.

    Args:
        start: The timestamp, in seconds, at which the file starts.
        step: The seconds from one frame to the next where their timestamps do not tell.
        longest_pause: The seconds beyond which a pause is taken for a jump of the timestamps, and is closed.
    """

    def __init__(self, start: float, step: float, longest_pause: float) -> None:
        self._offset = -start
        self._step = step
        self._longest_pause = longest_pause
        self._next = 0.0
        self._has_timestamps = False
        self._times: list[float] = []
        self._follows_damage: list[bool] = []
        self._damaged_at = -math.inf
        self._damaged_times: list[float] = []

    def add_frame(self, timestamp: float | None) -> float:
        """Notes the next intact frame, and returns its time in seconds from the start of the file."""
        seconds = self._seconds(timestamp)
        if timestamp is not None and self._times and not self._has_timestamps:
            seconds = max(seconds, self._next)  # Frames from before the file's start have no timestamps.
        self._has_timestamps |= timestamp is not None
        if timestamp is not None and seconds == self._next:
            self._offset = seconds - timestamp
        seconds = max(seconds, self._now)
        self._follows_damage.append(self._now - self._damaged_at <= _REORDERED_SECONDS)
        self._times.append(seconds)
        self._next = seconds + self._step
        return seconds

    def add_damage(self, timestamp: float | None) -> None:
        """Notes a packet that is damaged."""
        self.add_doubt()
        self._damaged_times.append(max(self._seconds(timestamp), 0))
        if timestamp is None:
            self._next += self._step

    def add_doubt(self) -> None:
        """Notes a flaw in the container, which counts as damage only if frames turn out to be missing there."""
        self._damaged_at = self._now

    @property
    def frames(self) -> int:
        """The number of intact frames."""
        return len(self._times)

    @property
    def damaged_packets(self) -> int:
        """The number of damaged packets, which is at least the number of stretches that were lost."""
        return max(len(self._damaged_times), len(self._holes(self._usual_pause())))

    @property
    def ends_in_damage(self) -> bool:
        """Whether one of the last packets is damaged."""
        return any(seconds >= self._now - _REORDERED_SECONDS for seconds in self._damaged_times)

    def intact_and_lost_seconds(self) -> tuple[float, float]:
        """Returns for how long the intact frames are shown, and how long the stretches are that damage has taken."""
        usual = self._usual_pause()
        intact = self._times[-1] - self._times[0] + usual - sum(self._holes(usual)) if self._times else 0.0
        times = self._times + self._damaged_times
        whole = max(times) - min(times) + usual if times else 0.0
        return intact, whole - intact

    def _pauses(self) -> list[float]:
        return [later - earlier for earlier, later in itertools.pairwise(self._times)]

    def _usual_pause(self) -> float:
        return statistics.median([pause for pause in self._pauses() if pause] or [self._step])

    def _holes(self, usual: float) -> list[float]:
        """Returns the length of each long pause between two intact frames that follows damage or has damage in it."""
        frames_after_damage = {bisect.bisect(self._times, seconds) for seconds in self._damaged_times}
        holes = []
        for frame, pause in enumerate(self._pauses(), 1):
            has_damage = self._follows_damage[frame] or frame in frames_after_damage
            if has_damage and pause > _LONG_PAUSE * usual:
                holes.append(pause - usual)
        return holes

    @property
    def _now(self) -> float:
        return self._times[-1] if self._times else 0.0

    def _seconds(self, timestamp: float | None) -> float:
        """Returns the time for a timestamp, or the time at which a frame is due if the timestamp is of no use."""
        if timestamp is None:
            return self._next
        seconds = timestamp + self._offset
        is_plausible = -_REORDERED_SECONDS <= seconds - self._now <= self._longest_pause
        return seconds if is_plausible else self._next
