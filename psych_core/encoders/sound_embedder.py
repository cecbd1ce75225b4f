"""From windows of sound to a speech model's frames, by way of packed rows."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from psych_core.encoders.models.sound import PackedSound, SpeechModel, most_slots
from psych_core.encoders.on_devices import OnDevices
from psych_core.nn.packing import Packing, pack, round_up

_WIDTHS = (256, 384, 512, 768, 1024, 1536)  # Each is compiled when first used.


class SoundEmbedder(OnDevices):
    """A speech model on the devices."""

    def __init__(self, model: SpeechModel, params: dict) -> None:
        super().__init__(model, params)
        self._model = model

    def __call__(self, windows: Sequence[Float[np.ndarray, "_"]]) -> list[Float[np.ndarray, "_ width"]]:
        """Each window's frames, as the model would give them for that window alone."""
        inputs = [self._model.inputs(window) for window in windows]
        width, packing = self._packed(np.array([room(len(own), self._model.shape.stride) for own in inputs]))
        rows = self.rows_per_call(width)
        members = [np.flatnonzero(packing.row // rows == batch) for batch in range(-(-packing.rows // rows))]
        batches = (lay_out(inputs, packing, own, rows, width, self._model.shape.stride) for own in members)
        frames = {}
        for own, output in zip(members, self.outputs(batches), strict=True):
            for window in own.tolist():
                start, steps = packing.start[window], self._model.steps(len(inputs[window]))
                frames[window] = output[packing.row[window] % rows, start : start + steps]
        return [frames[window] for window in range(len(windows))]

    def _packed(self, rooms: Int[np.ndarray, "windows"]) -> tuple[int, Packing]:
        """The length of row with the least work. A longer one has less padding, and more attention."""
        shape = self._model.shape
        linear = 2 * shape.hidden_size + shape.intermediate_size  # A step's products, in units of one key's attention.
        widths = [width for width in _WIDTHS if width >= rooms.max()] or [round_up(rooms.max(), 128)]
        packings = {width: pack(rooms, width, most_slots(width)) for width in widths}

        def work(width: int) -> int:
            return round_up(packings[width].rows, self.rows_per_call(width)) * width * (linear + 2 * width)

        best = min(widths, key=work)
        return best, packings[best]


def room(inputs: int, stride: int) -> int:
    """A window's steps in a row. At least one input's gap follows it, which a convolution reads as its padding."""
    return inputs // stride + 1


def lay_out(
    inputs: Sequence[Float[np.ndarray, "_ channels"]],
    packing: Packing,
    members: Int[np.ndarray, "members"],
    rows: int,
    width: int,
    stride: int,
) -> PackedSound:
    """Writes the windows of one batch where `packing` puts them."""
    values = np.zeros((rows, width * stride, inputs[0].shape[1]), np.float32)
    position, length = np.zeros((2, rows, width), np.int32)
    slot = np.full((rows, width), -1, np.int32)
    for window in members.tolist():
        own, row, start = inputs[window], packing.row[window] % rows, packing.start[window]
        steps = room(len(own), stride)
        values[row, start * stride : start * stride + len(own)] = own
        place = row, slice(start, start + steps)
        position[place], slot[place], length[place] = np.arange(steps), packing.slot[window], len(own)
    return PackedSound(values.reshape(rows, width, stride, -1), position, slot, length)
