"""Sound is read as a player would give it, and a part never stands for the whole."""

import io

import av
import numpy as np
import pytest
import soundfile

from psych_core import InputError
from psych_core.media.copies import SameSound
from psych_core.media.sound import Sound
from tests.media import tone
from tests.sounds import babble, write_sound


def read(path):
    sound = Sound(path)
    return sound.whole(), sound.survey


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples), -1)


def spoil(path, packets):
    with av.open(path) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(audio=0) if packet.size]
    content = bytearray(path.read_bytes())
    for start, size in places[packets]:
        content[start : start + size] = b"\xff" * size
    path.write_bytes(content)


def test_a_damaged_packet_becomes_silence_and_what_follows_keeps_its_time(tmp_path):
    path = write_sound(tmp_path / "a.m4a", [np.r_[tone(300, 3), tone(900, 3)]])
    whole, _ = read(path)
    spoil(path, slice(20, 22))
    samples, survey = read(path)
    assert (survey.damaged_packets, survey.is_cut_off) == (2, False)
    assert survey.decoded_seconds == pytest.approx(len(whole) / 16_000 - 2 * 1024 / 16_000)
    np.testing.assert_allclose(samples[40_000:], whole[40_000:], atol=0.05)
    spoil(path, slice(30, 60))
    assert read(path)[1].is_cut_off


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.aiff", "a.m4a", "a.mkv"])
def test_a_whole_file_is_whole_and_a_cut_one_is_cut_off(name, tmp_path):
    path = tmp_path / name
    if name.endswith(("m4a", "mkv")):
        write_sound(path, [babble(6)], options={"movflags": "faststart"})
    else:
        soundfile.write(path, babble(6) + tone(100, 6), 16_000)
    _, survey = read(path)
    assert not survey.is_cut_off
    assert (survey.declared_seconds, survey.decoded_seconds) == pytest.approx((6, 6), abs=0.15)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    assert read(path)[1].is_cut_off


def mp3(samples, rate, layout):
    content = io.BytesIO()
    with av.open(content, "w", "mp3", options={"id3v2_version": "0", "write_xing": "0"}) as container:
        stream = container.add_stream("libmp3lame", rate, layout=layout, bit_rate=rate * 2 if rate > 20_000 else 8000)
        frame = av.AudioFrame.from_ndarray(np.tile(samples, (stream.channels, 1)), "fltp", layout)
        frame.rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


def test_the_rate_and_the_channels_may_change_and_an_estimated_length_is_not_believed(tmp_path):
    # Samples of a 16 kHz tone that are played at 48 kHz are three times as high and a third as long.
    (tmp_path / "a.mp3").write_bytes(mp3(tone(400, 2), 16_000, "mono") + mp3(tone(300, 6), 48_000, "stereo"))
    samples, survey = read(tmp_path / "a.mp3")
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.2)
    assert (pitch(samples[4000:28_000]), pitch(samples[-28_000:-4000]), survey.is_cut_off) == (400, 900, False)


@pytest.mark.parametrize(("gain", "level", "used"), [(-1, 1, 1), (-0.8, 1, 1), (1, 1, 2), (0, 0.5, 2)])
def test_channels_are_averaged_unless_they_cancel(gain, level, used, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[gain * tone(300), tone(300)], 16_000, "FLOAT")
    samples, survey = read(tmp_path / "a.wav")
    assert (samples.std() / tone(300).std(), survey.channels_used) == (pytest.approx(level, abs=0.01), used)


def test_a_silent_first_track_gives_way_to_the_next(tmp_path):
    samples, survey = read(write_sound(tmp_path / "a.mkv", [np.zeros(16_000, "f4"), tone(500, 1), tone(700, 1)]))
    assert (pitch(samples), survey.tracks, survey.tracks_used, survey.is_silent) == (500, 3, 1, False)


def test_a_wav_with_more_sound_than_its_header_declares_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(300, 2), 16_000)
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes() * 2)
    with pytest.raises(InputError, match="more sound than its header declares"):
        read(tmp_path / "a.wav")


def test_another_codec_is_the_same_sound_and_another_take_is_not(tmp_path):
    soundfile.write(tmp_path / "a.wav", babble(2), 16_000)
    soundfile.write(tmp_path / "other.wav", babble(2, seed=1), 16_000)
    copy = write_sound(tmp_path / "b.m4a", [0.5 * babble(2)])
    assert SameSound().original_of(copy, [tmp_path / "other.wav", tmp_path / "a.wav"]) == tmp_path / "a.wav"
    assert SameSound().original_of(copy, [tmp_path / "other.wav"]) is None


def test_a_wavs_other_chunks_are_no_sound_and_a_data_chunk_that_understates_its_length_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(300, 2), 16_000)
    content = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content + b"LIST" + (9000).to_bytes(4, "little") + bytes(9000))
    assert read(tmp_path / "a.wav")[1][:2] == pytest.approx((2, 2))
    (tmp_path / "a.wav").write_bytes(content[:40] + (40_000).to_bytes(4, "little") + content[44:])
    with pytest.raises(InputError, match="more sound than its header declares"):
        read(tmp_path / "a.wav")
