import base64
import io
import struct

import av
import numpy as np
from PIL import Image

from psych_core.llm.video import frame_parts


def test_portrait_video_is_turned_upright(tmp_path):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:, :16] = 255
    with av.open(path := tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=64, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored)), *stream.encode(None)])
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)  # A quarter turn clockwise.
    path.write_bytes(content)
    (part,) = frame_parts(path, 1)
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2]))))
    assert shown.shape == (64, 32, 3)
    assert shown[:14].min() > 200 > 50 > shown[18:].max()
