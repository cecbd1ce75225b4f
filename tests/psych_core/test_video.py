import base64
import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from psych_core import InputError
from psych_core.llm.video import frame_parts
from psych_core.media.video import PictureSurvey, SampledVideo


def numbered(count, width=96, height=64, first=0):
    """Returns noisy pictures whose mean brightness tells their number."""
    noise = np.random.default_rng(0).integers(-20, 21, (count, height, width, 1))
    return [(30 + 3 * (first + n) + noise[n]).repeat(3, 2).astype(np.uint8) for n in range(count)]


def numbers(pictures):
    return [round((np.mean(picture) - 29.5) / 3) for picture in pictures]


def write(path, pictures, codec="mjpeg", ticks=None, muxer=None, **settings):
    """Writes ten pictures a second, or each at its tick, and returns the path. `settings` are the encoder's."""
    with av.open(path, "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, 10, width=pictures[0].shape[1], height=pictures[0].shape[0])
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.bit_rate = 2_000_000
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for tick, picture in zip(ticks or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def played(path, rate=10):
    video = SampledVideo(path, rate)
    frames = list(video)
    return [seconds for seconds, _ in frames], [np.array(picture) for _, picture in frames], video.survey


def sent(path, count):
    urls = [part["image_url"]["url"] for part in frame_parts(path, count)]
    return [np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) for url in urls]


def erase(path, packets, margin=0):
    """Overwrites some of a file's packets with zeros, and `margin` bytes of the container before each."""
    content = bytearray(path.read_bytes())
    with av.open(path) as container:
        payloads = [bytes(packet) for packet in container.demux()]
    for number in packets:
        start = content.index(payloads[number])
        content[start - margin : start + len(payloads[number])] = bytes(margin + len(payloads[number]))
    path.write_bytes(content)


def tenths(count):
    return [number / 10 for number in range(count)]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4")])
def test_an_ordinary_video_gives_the_decoders_frames(tmp_path, name, codec):
    path = write(tmp_path / name, numbered(20), codec)
    with av.open(path) as container:
        decoded = [np.array(frame.to_image()) for frame in container.decode(video=0)]
    times, pictures, survey = played(path, 5)
    np.testing.assert_array_equal(pictures, decoded[::2])
    assert times == tenths(20)[::2]
    assert survey == PictureSurvey(2.0, 2.0, 1, 0, False, 96, 64, 10.0)
    assert numbers(sent(path, 4)) == [2, 7, 12, 17]


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize(("cos", "sin"), [(1, 0), (0, 1), (-1, 0), (0, -1)])
def test_every_pixel_goes_where_the_display_matrix_says(tmp_path, cos, sin, mirror):
    path = write(tmp_path / "a.mp4", numbered(1), "mpeg4")
    (stored,) = played(path)[1]
    a, b, c, d = mirror * cos, mirror * sin, -sin, cos
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(content)
    (shown,) = played(path)[1]
    y, x = np.mgrid[:64, :96]
    across, down = a * x + c * y, b * x + d * y
    np.testing.assert_array_equal(shown[down - down.min(), across - across.min()], stored)


@pytest.mark.parametrize(("name", "codec"), [("a.mts", "libx264"), ("a.mp4", "mpeg4"), ("a.mpg", "mpeg2video")])
def test_pixels_are_made_square(tmp_path, name, codec):
    picture = np.zeros((72, 96, 3), np.uint8)
    picture[16:56, 30:60] = 200, 40, 90
    path = write(tmp_path / name, [picture] * 5, codec, sample_aspect_ratio=Fraction(4, 3))
    for shown in (played(path)[1][0], sent(path, 1)[0]):
        assert shown.shape == (72, 128, 3)
        assert (shown[36, :, 0] > 100).sum() == pytest.approx(40, abs=1)
        np.testing.assert_allclose(shown[36, 60], [200, 40, 90], atol=5)


def test_the_containers_pixel_aspect_comes_first_and_a_tiny_one_is_ignored(tmp_path):
    path = write(tmp_path / "a.mp4", numbered(3), "libx264", sample_aspect_ratio=Fraction(4, 3))
    content = bytearray(path.read_bytes())
    for aspect, width in (((2, 1), 192), ((1, 1), 96), ((129, 128), 96)):
        struct.pack_into(">2i", content, content.index(b"pasp") + 4, *aspect)
        path.write_bytes(content)
        assert played(path)[2].width == width


def test_an_interlaced_video_has_no_combs(tmp_path):
    pictures = np.zeros((6, 64, 160, 3), np.uint8)
    for field in range(12):
        pictures[field // 2, 1 - field % 2 :: 2, 10 * field : 10 * field + 30] = 200, 60, 60
    path = write(tmp_path / "a.mts", pictures, "libx264", options={"x264-params": "bff=1"})
    _, shown, _ = played(path)
    assert len(shown) == 6
    for number, picture in enumerate(shown[1:-1], 1):
        expected = np.zeros((56, 160), bool)
        expected[:, 20 * number : 20 * number + 30] = True
        assert np.mean((picture[4:-4, :, 0] > 100) != expected) < 0.01
        np.testing.assert_allclose(picture[30, 20 * number + 16], [200, 60, 60], atol=8)


@pytest.mark.parametrize("name", ["a.mov", "a.mkv"])
@pytest.mark.parametrize(("lost", "is_cut_off"), [([7, 20], False), (range(10, 16), True), (range(34, 40), True)])
def test_damaged_packets_are_skipped_and_counted(tmp_path, name, lost, is_cut_off):
    erase(path := write(tmp_path / name, numbered(40)), lost)
    times, pictures, survey = played(path)
    kept = [number for number in range(40) if number not in lost]
    assert numbers(pictures) == kept
    assert times == [number / 10 for number in kept]
    assert survey == PictureSurvey(4.0, len(kept) / 10, 1, len(lost), is_cut_off, 96, 64, 10.0)
    if is_cut_off:
        with pytest.raises(InputError, match=f"{name} is cut off"):
            sent(path, 2)
    else:
        assert numbers(sent(path, 2)) == [kept[9], kept[28]]


def test_a_stretch_that_the_container_passes_over_is_damage_and_a_pause_is_not(tmp_path):
    path = write(tmp_path / "a.mkv", numbered(40), muxer={"cluster_time_limit": "400"})
    erase(path, range(10, 20), margin=12)
    _, pictures, survey = played(path)
    assert numbers(pictures)[-1] == 39
    assert survey.decoded_seconds == len(pictures) / 10 <= 3
    assert survey.damaged_packets
    assert survey.is_cut_off
    times, _, survey = played(write(tmp_path / "b.mkv", numbered(6), ticks=[0, 1, 2, 300, 301, 302]))
    assert times == [0, 0.1, 0.2, 30, 30.1, 30.2]
    assert survey[:5] == (30.3, 30.3, 1, 0, False)


@pytest.mark.parametrize(
    ("name", "muxer"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mov", {}), ("a.avi", {})]
)
def test_a_file_that_ends_early(tmp_path, name, muxer):
    content = write(tmp_path / name, numbered(40), muxer=muxer).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    _, pictures, survey = played(tmp_path / name)
    assert survey.is_cut_off
    assert survey.decoded_seconds == len(pictures) / 10 < 2.1


def test_a_camcorders_file_that_ends_within_a_frame(tmp_path):
    path = write(tmp_path / "a.mts", numbered(40), "libx264")
    with av.open(path) as container:
        packet = list(container.demux())[20]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    assert played(path)[2].is_cut_off


@pytest.mark.parametrize("second_start", [0, 9000])
def test_joined_streams_change_size_format_rate_and_clock(tmp_path, second_start):
    first = write(tmp_path / "a.ts", numbered(20), "libx264", ticks=range(50, 70))
    ticks = range(second_start, second_start + 20, 2)
    settings = {"pix_fmt": "yuv444p", "sample_aspect_ratio": Fraction(2)}
    second = write(tmp_path / "b.ts", numbered(10, 64, 48, first=20), "libx264", ticks=ticks, **settings)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    times, pictures, survey = played(first)
    assert numbers(pictures) == list(range(30))
    assert [picture.shape[:2] for picture in pictures] == [(64, 96)] * 20 + [(48, 128)] * 10
    np.testing.assert_allclose(times, [*tenths(20), *np.arange(2, 3.9, 0.2)])
    assert (survey.is_cut_off, survey.width, survey.height) == (False, 96, 64)


@pytest.mark.parametrize(
    ("name", "codec", "start", "muxer", "declared"),
    [
        ("late.mkv", "libx264", 1000, {}, 2),
        ("late.mp4", "libx264", 1000, {}, 2),
        ("late.mts", "libx264", 1000, {}, 0),
        ("without_timestamps.h264", "libx264", 0, {}, 0),
        ("from_a_browser.webm", "libvpx", 0, {"live": "1"}, 0),
    ],
)
def test_timestamps_or_a_length_that_are_late_or_missing(tmp_path, name, codec, start, muxer, declared):
    times, pictures, survey = played(write(tmp_path / name, numbered(20), codec, range(start, start + 20), muxer))
    assert numbers(pictures) == list(range(20))
    assert times == tenths(20)
    assert survey == PictureSurvey(declared, 2.0, 1, 0, False, 96, 64, 10.0)


def write_tracks(path, tracks):
    """Writes a second of silence, and a video track for each codec, width and disposition."""
    with av.open(path, "w") as container:
        streams = [container.add_stream(codec, 10, width=width, height=32) for codec, width, _ in tracks]
        sound = container.add_stream("aac", 16_000, layout="mono")
        for stream, (codec, _, disposition) in zip(streams, tracks, strict=True):
            stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            stream.disposition = av.stream.Disposition[disposition].value if disposition else 0
        for stream in streams:
            for picture in numbered(1 if stream.name == "mjpeg" else 10, stream.width, 32):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            container.mux(stream.encode(None))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), "f4"), "fltp", "mono")
        silence.rate = 16_000
        container.mux([*sound.encode(silence), *sound.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "tracks", "count"),
    [
        ("a.mkv", [("mpeg4", 96, ""), ("mpeg4", 64, "default")], 2),
        ("a.mkv", [("mpeg4", 32, ""), ("mpeg4", 64, "")], 2),
        ("a.mkv", [("mjpeg", 96, "default"), ("mpeg4", 64, "")], 2),
        ("a.mp4", [("mjpeg", 96, "attached_pic"), ("mpeg4", 64, "")], 1),
    ],
)
def test_the_track_that_a_player_shows_is_read(tmp_path, name, tracks, count):
    _, pictures, survey = played(path := write_tracks(tmp_path / name, tracks))
    assert (len(pictures), survey.width, survey.tracks, survey.is_cut_off) == (10, 64, count, False)
    assert sent(path, 1)[0].shape == (32, 64, 3)


def test_a_sound_files_cover_is_no_video(tmp_path):
    path = write_tracks(tmp_path / "a.mp4", [("mjpeg", 96, "attached_pic")])
    assert played(path) == ([], [], PictureSurvey())
    with pytest.raises(InputError, match="has no video"):
        sent(path, 1)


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


def test_frames_that_the_decoder_only_patches_up_count_as_damaged(tmp_path):
    options = {"x264-params": "keyint=10:bframes=0:slices=2:scenecut=0"}
    sources = [write(tmp_path / f"{w}.mp4", numbered(30, w, 64), "libx264", options=options) for w in (96, 48)]
    with av.open(sources[0]) as large, av.open(sources[1]) as small, av.open(tmp_path / "a.mp4", "w") as mixed:
        stream = mixed.add_stream_from_template(large.streams.video[0])
        for number, (packet, other) in enumerate(zip(large.demux(), small.demux(), strict=True)):
            packet = other if 10 <= number < 20 else packet
            if packet.size:
                packet.stream = stream
                mixed.mux(packet)
    _, pictures, survey = played(tmp_path / "a.mp4")
    assert (numbers(pictures), survey.is_cut_off) == ([*range(10), *range(20, 30)], True)


def test_frames_from_before_the_files_start_are_kept(tmp_path):
    path = write(tmp_path / "a.mkv", numbered(20), ticks=range(-4, 16), muxer={"avoid_negative_ts": "disabled"})
    assert numbers(played(path)[1]) == list(range(20))
