import io
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import pmlf_jax
from pmlf_jax.data import annotation
from pmlf_jax.data.faces import bundle, geometry
from pmlf_jax.data.faces.tracks import FaceTracks
from pmlf_jax.data.features.descriptions import template
from pmlf_jax.data.features.frames import Frames
from pmlf_jax.data.inspections import inspect_face
from pmlf_jax.data.sources import read_corpus
from psych_core import InputError
from psych_core.data import owners
from psych_core.data.statement import files_table, warnings
from psych_core.files.outputs import Output
from psych_core.files.writing import write_csv
from tests.media import FACE_MODEL, needs_a_face, pictures, tone, write_video
from tests.support import launch, pmlf_config

pytestmark = pytest.mark.usefixtures("cheap_reports")

GREY = Image.new("RGB", (640, 480), "grey")


def features(path, images):
    (track,) = FaceTracks(FACE_MODEL, 10)([write_video(path, images)])
    return pd.read_csv(track.file)


def test_a_known_pose_comes_back_in_openfaces_convention():
    points = np.random.default_rng(0).normal(0, 40, (478, 3))
    points -= points.mean(0)
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles := [0.2, -0.4, 0.1]), np.sin(angles)
    rotation = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]]) @ [[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]]
    x, y, z = (points @ (rotation @ [[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]).T + [90, -40, 900]).T
    seen = np.c_[320 + 500 * x / z, 240 + 500 * y / z, 500 * (z - 900) / 900]
    average = bundle.AverageFace(np.arange(478), points, np.full(478, 1 / 478))
    found = geometry.pose_and_gaze(seen, (640, 480), average)
    np.testing.assert_allclose(found[:3], [90, -40, 900], rtol=0.03)
    np.testing.assert_allclose(found[3:6], angles, atol=0.005)


def test_templates_come_from_blendshapes():
    values = np.c_[np.linspace(0.9, 0.3, 6), np.linspace(0.7, 0.3, 6), np.full(6, 0.1), np.zeros(6), np.ones(6)]
    names = "mouthsmileleft", "mouthsmileright", "browdownleft", "jawopen", "pose_rx"
    assert template(Frames(values, names)) == "The face shows a strong smile and a slight frown. The smile fades."
    units = ("au01_r", "au12_r")
    assert template(Frames(np.array([[0.0, 4.0]] * 2), units)) == "The face shows a strong smile."
    assert template(Frames(np.zeros((2, 2)), units)) == "The face shows no expression."


def test_templates_name_no_action_that_the_face_model_does_not_measure():
    face = Frames(np.array([[0, 0, 0.5]]), ("cheeksquintleft", "nosesneerleft", "jawopen"))
    assert template(face) == "The face shows a strong jaw drop."


def test_a_download_with_another_hash_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("MTSP_PMLF_CACHE", str(tmp_path))
    monkeypatch.setattr(bundle.urllib.request, "urlopen", lambda *_, **__: io.BytesIO(b"a login page"))
    with pytest.raises(InputError, match=r"another hash.*face_model"):
        bundle.official_bundle()
    assert not list(tmp_path.glob("mtsp-pmlf-jax/faces/*"))
    monkeypatch.setattr(bundle, "SHA256", bundle.hashlib.sha256(b"a login page").hexdigest())
    path = bundle.official_bundle()
    monkeypatch.setattr(bundle.urllib.request, "urlopen", None)
    assert bundle.official_bundle() == path
    with pytest.raises(InputError, match="not a Face Landmarker bundle"):
        bundle.Bundle(str(path))


@needs_a_face
def test_turning_and_mirroring_move_the_pose(tmp_path):
    images = [image.crop((165, 0, 485, 240)) for image in pictures()]
    plain = features(tmp_path / "a.mkv", images).mean()
    turned = features(tmp_path / "b.mkv", [image.rotate(-20, Image.BILINEAR) for image in images]).mean()
    mirrored = features(tmp_path / "c.mkv", list(map(ImageOps.mirror, images))).mean()
    assert plain.success == turned.success == mirrored.success == 1
    assert turned.pose_Rz - plain.pose_Rz == pytest.approx(np.radians(20), abs=0.03)
    angles = ["pose_Rx", "pose_Ry", "pose_Rz"]
    np.testing.assert_allclose(mirrored[angles], plain[angles] * [1, -1, -1], atol=0.04)


@needs_a_face
def test_the_largest_face_is_kept_and_frames_without_one_fail(tmp_path):
    face = pictures(1)[0].crop((225, 0, 425, 200))
    small, both = GREY.copy(), GREY.copy()
    for image in (small, both):
        image.paste(face.resize((260, 260)), (0, 100))
    both.paste(face.resize((380, 380)), (260, 50))
    found = features(tmp_path / "a.mkv", [GREY] * 2 + [small] * 5 + [both] * 12)
    assert found.success.tolist() == [0] * 7 + [1] * 12
    assert (found.pose_Tx[7:] > 0).all()
    np.testing.assert_allclose(found.timestamp, np.arange(19) / 10)


def seated(*lefts):
    """Returns a picture with the same face at each of these places."""
    image = GREY.copy()
    for left in lefts:
        image.paste(pictures(1)[0].crop((225, 0, 425, 200)).resize((300, 300)), (left, 90))
    return image


@needs_a_face
def test_a_hidden_face_is_not_replaced_by_another(tmp_path):
    images = [seated(0)] * 3 + [seated(0, 330)] * 2 + [seated(330)] * 3 + [seated(0, 330)] * 4
    video = write_video(tmp_path / "two/a.mkv", images)
    (track,) = FaceTracks(FACE_MODEL, 10)([video])
    found = pd.read_csv(track.file)
    assert found.success.tolist() == [1] * 5 + [0] * 3 + [1] * 4
    assert (found.pose_Tx[found.success == 1] < 0).all()
    assert track[1:] == (12, 9, 2, (1.2, 1.2, 1, 0, False, 640, 480, 10))
    assert inspect_face(track).faults == ["shows several faces, of which one is followed"]


@needs_a_face
def test_a_lone_person_is_followed_to_another_place(tmp_path):
    found = features(tmp_path / "a.mkv", [seated(0)] * 3 + [GREY] * 2 + [seated(330)] * 3)
    assert np.sign(found.pose_Tx).tolist() == [-1] * 3 + [0] * 2 + [1] * 3


def test_the_key_in_stored_run_folders_stays():
    assert FaceTracks("", 10).key.startswith("02ad7bce8ae6")


@needs_a_face
def test_videos_without_a_face_or_cut_off_are_counted_and_named(tmp_path):
    write_video(tmp_path / "whole.mkv", pictures(), tone(200, 3))
    write_video(tmp_path / "empty.mkv", [GREY] * 5)
    for name in ("early.mkv", "indexless.mp4"):
        content = write_video(tmp_path / name, pictures(24), tone(200, 2.4)).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    (tmp_path / "labels.csv").write_text("id,label\nwhole,a\nempty,a\nearly,b\nindexless,b\n")
    corpus = read_corpus(pmlf_config({"data.path": tmp_path, "face_model": FACE_MODEL}))
    files = files_table(corpus.examples.account).query("file != 'labels.csv'").set_index("file")
    assert files.status.to_dict() == dict.fromkeys(files.index, "left out") | {"whole.mkv": "used"}
    assert files.remarks.str.contains("cut off").tolist() == [True, False, True, False]
    assert "Warning: 1 recording which is without a face: empty.mkv" in warnings(corpus.examples.account)
    assert files.picture_seconds_decoded["early.mkv"] < 2 < files.picture_seconds_declared["early.mkv"]
    assert corpus.usable.tolist() == [True, False, False, False]
    (tmp_path / "empty.mkv").write_text("not a video")
    with pytest.raises(InputError, match=r"empty\.mkv is not a video"):
        read_corpus(pmlf_config({"data.path": tmp_path, "face_model": FACE_MODEL}))


@needs_a_face
def test_from_a_folder_of_videos_to_a_new_videos_class_and_to_features_without_faces(tmp_path, cache):
    images = [image.crop((165, 0, 485, 240)) for image in pictures(4)]

    def record(path, person):
        tilted = [image.rotate(15 * (person % 2) + person / 4) for image in images]
        return write_video(path, tilted, tone(200 + 300 * (person % 2) + person, 0.4, person))

    for person in range(12):
        record(tmp_path / f"videos/p{person}.mp4", person)
    labels = {"id": [f"p{person}" for person in range(12)], "label": ["level", "tilted"] * 6}
    pd.DataFrame(labels).to_csv(tmp_path / "videos/labels.csv", index=False)
    config = pmlf_config({"data.path": tmp_path / "videos", "face_model": FACE_MODEL, "model.linear_blend": True})
    experiment = pmlf_jax.train(config, tmp_path / "run")
    assert experiment.manifest["facts"][""]["descriptions"] == "templates"
    new = record(tmp_path / "new/visitor.mp4", 13)
    done = launch("predict", f"--workdir={tmp_path}/run", f"--input={new}", f"--output={tmp_path}/out.csv")
    assert pd.read_csv(tmp_path / "out.csv")[["id", "label"]].values.tolist() == [["visitor", "tilted"]], done.stderr
    wall = write_video(tmp_path / "wall.mp4", [Image.new("RGB", (320, 240), "tan")] * 4, 0 * tone(200, 0.4))
    assert experiment.predict(wall).label.tolist() == [""]

    pd.DataFrame(labels).assign(born="1970-01-01", sex="f").to_csv(tmp_path / "videos/labels.csv", index=False)
    copy, counts = annotation.faces(config, FACE_MODEL, Output(tmp_path / "shared/manifest_files", "annotate"))
    write_csv(shared := tmp_path / "shared/manifest.csv", copy)
    assert list(copy) == ["id", "label", "sex", "task", "clip", "audio", "text", "face"]
    assert not copy.drop(columns="id").stack().str.contains("p[0-9]|videos").any()
    expected = experiment.predict(tmp_path / "videos")
    shutil.rmtree(tmp_path / "videos")
    assert counts == Counter({"videos read": 12})
    pd.testing.assert_frame_equal(experiment.predict(shared, overrides={"face_model": "absent"}), expected)

    cached = set(cache.glob("mtsp-pmlf-jax/faces/*.csv"))
    assert owners.forget(owners.origin_of(tmp_path / "videos"), "p3")["faces"] == 2
    assert len(cached - set(cache.glob("mtsp-pmlf-jax/faces/*.csv"))) == 1

    (tmp_path / "openface.csv").write_text("AU01_r,AU02_r\n1,2\n")
    (tmp_path / "other.csv").write_text("id,face\nx,openface.csv\n")
    with pytest.raises(InputError, match="learned from 59 features from video"):
        experiment.predict(tmp_path / "other.csv")
