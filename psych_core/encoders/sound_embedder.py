"""Turns windows of sound into a speech model's frames, packing several windows into each row."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from psych_core.encoders.models.sound import PackedSound, SpeechModel, most_slots
from psych_core.encoders.on_devices import OnDevices
from psych_core.nn.packing import Packing, pack, round_up

_WIDTHS = (256, 384, 512, 768, 1024, 1536)  # Each row length is compiled when it is first used.


class SoundEmbedder(OnDevices):
    """Runs a speech model on the devices."""

    def __init__(self, model: SpeechModel, params: dict) -> None:
        super().__init__(model, params)
        self._model = model

    def __call__(self, windows: Sequence[Float[np.ndarray, "_"]]) -> list[Float[np.ndarray, "_ width"]]:
        """Returns each window's frames, as the model would give them for that window alone."""
        inputs = [self._model.inputs(window) for window in windows]
        stride = self._model.shape.stride
        width, packing = self._cheapest_packing(np.array([room(len(window), stride) for window in inputs]))
        rows = self.rows_per_call(width)
        windows_by_batch = [np.flatnonzero(packing.row // rows == batch) for batch in range(-(-packing.rows // rows))]
        batches = (lay_out(inputs, packing, members, rows, width, stride) for members in windows_by_batch)
        frames = {}
        for batch_windows, output in zip(windows_by_batch, self.outputs(batches), strict=True):
            for window in batch_windows.tolist():
                start, steps = packing.start[window], self._model.steps(len(inputs[window]))
                frames[window] = output[packing.row[window] % rows, start : start + steps]
        return [frames[window] for window in range(len(windows))]

    def _cheapest_packing(self, rooms: Int[np.ndarray, "windows"]) -> tuple[int, Packing]:
        """Returns the row length that needs the least computation, and the packing of the windows into such rows.

        A longer row has less padding, but its attention costs more.
        """
        shape = self._model.shape
        # This is the cost of one step's linear layers, in units of the cost of attending to one key.
        linear = 2 * shape.hidden_size + shape.intermediate_size
        widths = [width for width in _WIDTHS if width >= rooms.max()] or [round_up(rooms.max(), 128)]
        packings = {width: pack(rooms, width, most_slots(width)) for width in widths}

        def work(width: int) -> int:
            return round_up(packings[width].rows, self.rows_per_call(width)) * width * (linear + 2 * width)

        best = min(widths, key=work)
        return best, packings[best]


def room(inputs: int, stride: int) -> int:
    """Returns how many steps of a row a window with that many inputs takes up.

    This includes a gap of at least one input after the window, which a convolution reads as its padding.
    """
    return inputs // stride + 1


def lay_out(
    inputs: Sequence[Float[np.ndarray, "_ channels"]],
    packing: Packing,
    members: Int[np.ndarray, "members"],
    rows: int,
    width: int,
    stride: int,
) -> PackedSound:
    """Returns one batch of rows, with the windows whose indices are `members` at the places that `packing` gives."""
    values = np.zeros((rows, width * stride, inputs[0].shape[1]), np.float32)
    position, length = np.zeros((2, rows, width), np.int32)
    slot = np.full((rows, width), -1, np.int32)
    for window in members.tolist():
        window_inputs, row, start = inputs[window], packing.row[window] % rows, packing.start[window]
        steps = room(len(window_inputs), stride)
        values[row, start * stride : start * stride + len(window_inputs)] = window_inputs
        place = row, slice(start, start + steps)
        position[place], slot[place], length[place] = np.arange(steps), packing.slot[window], len(window_inputs)
    return PackedSound(values.reshape(rows, width, stride, -1), position, slot, length)
