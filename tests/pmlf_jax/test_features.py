import struct
from collections import Counter

import av
import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pmlf_jax.data.features import audio, openface
from pmlf_jax.data.features.descriptions import names_a_diagnosis, template
from pmlf_jax.data.features.frames import Frames, read_array
from psych_core import InputError
from psych_core.media.sound import read_sound

USUAL = ("landmarks", "pose", "gaze", "action_units")


def read_face(text, counts=None):
    return openface.read_openface(text.encode(), "face.csv", USUAL, Counter() if counts is None else counts)


@pytest.mark.parametrize("samples", [1000, 45_000, 200_000])
def test_mfccs_match_librosa(samples):
    sound = (np.sin(np.arange(samples) ** 1.3 / 90) + np.random.default_rng(0).normal(0, 0.02, samples)).astype(
        np.float32
    )
    sound[samples // 2 :] *= 1e-5
    expected = librosa.feature.mfcc(y=sound, sr=16_000, n_mfcc=13, n_fft=400, hop_length=160, n_mels=40).T
    np.testing.assert_allclose(audio.mfcc(np.array_split(sound, 7)), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"), [("wav", 8000, 1), ("flac", 48_000, 2), ("mp3", 44_100, 2), ("m4a", 44_100, 1)]
)
def test_any_format_rate_and_channel_count(tmp_path, suffix, rate, channels):
    tone, path = np.sin(2 * np.pi * 440 * np.arange(rate) / rate, dtype=np.float32) / 2, tmp_path / f"a.{suffix}"
    if suffix == "m4a":
        with av.open(path, "w") as container:
            stream, frame = (
                container.add_stream("aac", rate, layout="mono"),
                av.AudioFrame.from_ndarray(tone[None], "fltp", "mono"),
            )
            frame.sample_rate = rate
            container.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        soundfile.write(path, np.tile(tone[:, None], channels), rate)
    sound = read_sound(path)
    assert len(sound) == pytest.approx(16_000, abs=900)
    assert np.abs(np.fft.rfft(sound, 16_000)).argmax() == 440


@pytest.mark.parametrize(
    ("name", "form", "codec"),
    [("a.wav", "webm", "libopus"), ("a.3gp", "3gp", "aac"), ("a.MTS", "mpegts", "aac"), ("a", "mpeg", "mp2")],
)
def test_sound_is_told_by_its_content(tmp_path, name, form, codec):
    tone = np.sin(2 * np.pi * 440 * np.arange(48_000) / 48_000, dtype=np.float32) / 2
    with av.open(tmp_path / name, "w", format=form) as container:
        stream = container.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
        frame.sample_rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert np.abs(np.fft.rfft(read_sound(tmp_path / name), 16_000)).argmax() == 440


def test_a_wav_whose_recorder_never_wrote_its_sizes(tmp_path):
    samples = np.random.default_rng(0).integers(-9000, 9000, 4000).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    content = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:4] + bytes(4) + content[8:40] + bytes(4) + content[44:])
    np.testing.assert_allclose(read_sound(tmp_path / "a.wav"), samples / 2**15, atol=1e-6)


def test_a_playlist_opens_no_other_file(tmp_path):
    soundfile.write(tmp_path / "other.wav", np.zeros(4000), 16_000)
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="not a sound file"):
        read_sound(tmp_path / "a.wav")


def test_openface_files_joined_end_to_end_keep_every_frame():
    header = "frame,face_id,timestamp,success,AU01_r\n"
    clips = ["".join(f"{frame + 1},0,{frame / 10},1,{clip}\n" for frame in range(4)) for clip in range(3)]
    for between in ("", header):
        frames = openface.at_rate(read_face(header + between.join(clips)), 10)
        assert frames.values[:, 0].tolist() == [0] * 4 + [1] * 4 + [2] * 4


def test_openface_on_images_and_with_a_misnamed_gaze():
    frames = read_face("face,confidence,pose_Tz,AU01_r\n0,0.9,800,1\n1,0.9,300,2\n0,0.9,300,3\n")
    assert frames.values[:, 0].tolist() == [2, 3]
    assert read_face("frame,gaze_1_y,gaze_2_z\n1,2,3\n").names == ("gaze_1_y", "gaze_1_z")


@pytest.mark.parametrize(
    ("content", "form"),
    [(b"@relation x\n@attribute a numeric\n@data\n1\n", "ARFF"), (struct.pack(">iihh2f", 2, 100, 4, 9, 1, 2), "HTK")],
)
def test_opensmiles_other_formats_are_named(content, form):
    with pytest.raises(InputError, match=f"format {form}"):
        audio.read_opensmile(content, "a.csv")


def test_openface_defects():
    counts, header = Counter(), "frame, face_id, timestamp, confidence, success, pose_Tz, x_0, X_0, Z_0, AU12_r\n"
    rows = [
        "1,0,0.00,0.9,1,900,7,7,7,7", "1,1,0.00,0.8,1,500,1,50,60,2", "2,0,0.05,0.9,1,500,3,50,60,4",
        "3,0,0.10,0.9,0,500,9,9,9,9", "4,0,0.15,0.6,1,500,9,9,9,9", "5,0,0.20,0.9,1,-nan(ind),9,9,9,9",
        "6,0,0.25,0.9,1,500",
    ]  # fmt: skip
    frames = read_face(header + "\n".join(rows), counts)
    assert frames.names == ("au12_r", "pose_tz", "x_0")
    np.testing.assert_array_equal(frames.values, [[2, 500, 1], [4, 500, 3], *[[np.nan] * 3] * 4])
    assert +counts == {
        "rows of a second face in the frame dropped": 1,
        "failed face frames masked": 4,
        "Warning: with several faces, of which one is followed, face.csv": 1,
        "Warning: the last row is cut off, face.csv": 1,
    }
    np.testing.assert_array_equal(openface.at_rate(frames, 10).values[:, 0], [3, np.nan, np.nan])


@pytest.mark.parametrize("columns", ["pose_Tx,pose_Ty,pose_Tz", "x_0,x_1,y_0,y_1"])
def test_openface_with_two_people_gives_one_of_them_throughout(columns):
    """The two take turns at being nearer, their numbers are swapped midway, and the left one is hidden for a while."""
    rows, counts = [f"frame,face_id,success,{columns},AU01_r"], Counter()
    for frame in range(20):
        for person, side in ((1, -1), (2, 1)):
            depth = 600 + 20 * side * (-1) ** frame
            left, right = (320 + 500 * (200 * side + edge) / depth for edge in (-75, 75))
            place = f"{200 * side},0,{depth}" if "pose" in columns else f"{left},{right},100,200"
            if person == 2 or frame not in (5, 6):
                rows.append(f"{frame},{(person + frame // 10) % 2},{int(person == 2 or frame != 7)},{place},{person}")
    frames = read_face("\n".join(rows) + "\n", counts)
    np.testing.assert_array_equal(frames.values[:, 0], [1] * 5 + [np.nan] * 3 + [1] * 12)
    assert counts["rows of a second face in the frame dropped"] == 18
    assert counts["Warning: with several faces, of which one is followed, face.csv"] == 1


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("frame, timestamp, success, AU01_r, AU02_r\r\n", "{0}, 0.{0}0, 1, 1.25, 2.75\r\n"),
        ("name;frameTime;mfcc[0];mfcc[1]\n", "'unknown';0.{0};1.250000e+00;2.750000e+01\n"),
    ],
)
def test_a_last_row_that_is_cut_off_anywhere_is_masked_and_named(header, row):
    whole = header + "".join(row.format(number) for number in range(10, 30))
    start, end = whole.rindex(row.format(29)), len(whole.rstrip())
    for length in range(start, len(whole) + 1):
        content, counts = whole[:length].encode(), Counter()
        if "mfcc" in header:
            frames = audio.read_opensmile(content, "study/p1/a.csv", counts=counts)
        else:
            frames = openface.read_openface(content, "study/p1/a.csv", USUAL, counts)
        warnings = [reason for reason in +counts if reason.startswith("Warning: ")]
        assert warnings == ["Warning: the last row is cut off, p1/a.csv"] * (start < length < end)
        usable = frames.values[np.isfinite(frames.values[:, 0])]
        assert usable.tolist() == [frames.values[0].tolist()] * (20 if length >= end else 19)


def test_an_empty_last_cell_is_no_cut():
    counts = Counter()
    read_face("AU01_r,AU02_r\n1,2\n3,\n", counts)
    assert +counts == {"failed face frames masked": 1}


@given(
    st.lists(st.tuples(*[st.floats(0, 5, width=32)] * 2), min_size=1, max_size=5),
    st.sampled_from([",", ", ", ",  ", ";", "\t"]),
    st.booleans(),
)
def test_openface_in_any_saved_form(rows, separator, decorated):
    body = "\r\n".join(separator.join(map(repr, row)) for row in rows)
    header = f"\ufeffExport\n\n au01_R{separator}AU02_r\n\n" if decorated else f"AU01_r{separator.strip(' ')}AU02_r\n"
    np.testing.assert_allclose(
        read_face(header + (body.replace(".", ",") if separator == ";" else body)).values, rows, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("success,AU01_r\n0,1\n", "no usable frame"),
        ("success,AU01_r,AU02_r\n1,0,5,1,5\n", "decimal commas"),
        ("timestamp,face_detection,gaze_yaw,action_units\n0,1,2,3\n", "OpenFace 3.0"),
        ("FaceScore,x_0,AU12\n1,2,3\n", "Py-Feat"),
        ("AU01_r\n1\n(2)\n3\n", "au01_r has a cell that is not a number"),
        ("frame,face_id,AU01_r\n1,0,1\n1,1,2\n", "face.csv has several faces in a frame.*-pose"),
        ("a,b\n1,2\n", "none of OpenFace's columns"),
    ],
)
def test_openface_refusals(text, message):
    with pytest.raises(InputError, match=message):
        read_face(text)


def test_openface_with_useless_frame_numbers_or_times_keeps_every_frame():
    for rows in ("0,0,0.0,1\n0,0,0.1,2\n", "1,0,0.000,1\n2,0,0.001,2\n"):
        frames = openface.at_rate(read_face(f"frame,face_id,timestamp,AU01_r\n{rows}"), 10)
        assert frames.values.tolist() == [[1], [2]]


def test_opensmile_and_arrays(tmp_path):
    content = b"name;frameTime;pcm_fftMag_mfcc[0];pcm_fftMag_mfcc[1]\n'unknown';0.0;1.5;2\n'unknown';0.01;3;4\n"
    np.testing.assert_array_equal(audio.read_opensmile(content, "a.csv").values, [[1.5, 2], [3, 4]])
    assert np.isnan(audio.read_opensmile(content + b"Total;;4.5;6\n", "a.csv").values[2]).all()
    np.save(tmp_path / "a.npy", np.ones((13, 40)))
    assert read_array(tmp_path / "a.npy", 13).values.shape == (40, 13)
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="not a NumPy array of numbers"):
        read_array(tmp_path / "a.npy")


def test_templates_and_leaking_descriptions():
    face = Frames(np.array([[0.5, 0, 1], [0.5, 0, 3]]), ("au04_r", "au06_r", "au12_r"))
    assert template(face) == "The face shows a slight frown and a strong smile. The smile grows."
    assert template(Frames(face.values)) == ""
    assert [names_a_diagnosis(text) for text in ("Signs of depression.", "像抑郁症", "Lip corner depressor.")] == [
        True,
        True,
        False,
    ]
