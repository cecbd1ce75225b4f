import shutil
import tarfile

import docx
import numpy as np
import pandas as pd
import pytest

import pmlf_jax
from pmlf_jax.config import ClipDataConfig
from pmlf_jax.data.sources import load_corpus
from psych_core import InputError
from psych_core.config import limits
from tests.support import edaic_extras, manifest, pmlf_config


def read(path, **options):
    return load_corpus(str(path), ClipDataConfig(**options))


def test_a_manifest_as_people_save_it(tmp_path):
    clean, table = read(manifest(tmp_path, 10)), pd.read_csv(tmp_path / "manifest.csv")
    table.loc[2, ["label", "task"]] = " ILL ", "Watch"
    table["face"], table["clip"] = ".\\" + table.face, "1.0"
    content = "Study 1\n\n" + table.rename(columns=str.upper).to_csv(sep=";", index=False, lineterminator="\r\n")
    (tmp_path / "other.csv").write_bytes(content.encode("gb18030"))
    other = read(tmp_path / "other.csv", encoding="gb18030")
    assert (other.classes, other.tasks, other.modalities) == (
        ("ill", "健康"),
        ("talk", "watch"),
        ("face", "audio", "text"),
    )
    np.testing.assert_array_equal(other.labels, clean.labels)
    np.testing.assert_array_equal(other.recordings.read(3)["face"], clean.recordings.read(3)["face"])
    np.testing.assert_allclose(other.recordings.read(0)["audio"], np.load(tmp_path / "0_talk.npy"), rtol=1e-6)


def test_every_bad_row_is_listed_at_once(tmp_path):
    table = pd.read_csv(manifest(tmp_path, 10))
    table.loc[0, "face"], table.loc[3, "label"] = "absent.csv", "other"
    (tmp_path / "2_watch.csv").write_text("success,AU04_r,AU06_r,AU12_r\n0,1,1,1\n")
    np.save(tmp_path / "3_talk.npy", np.ones((9, 6)))
    (tmp_path / "4_talk.npy").write_bytes(b"junk")
    table.to_csv(tmp_path / "manifest.csv", index=False)
    with pytest.raises(InputError) as error:
        read(tmp_path / "manifest.csv")
    lines = dict(line.split(", row ")[1].split(": ", 1) for line in str(error.value).splitlines())
    causes = {"2": "does not exist", "5": "another label", "6": "no usable frame", "9": "6 features", "11": "damaged"}
    assert lines.keys() == causes.keys()
    assert all(cause in lines[row] for row, cause in causes.items())


def test_an_example_with_too_many_clips_is_named_once(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLIPS", 3)
    table = pd.read_csv(manifest(tmp_path, 10))
    pd.concat([table, *(table[:1].assign(clip=clip) for clip in range(2, 9))]).to_csv(tmp_path / "m.csv", index=False)
    with pytest.raises(InputError) as error:
        read(tmp_path / "m.csv")
    assert str(error.value).count("more than 3 clips") == 1


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Depression, severe", "well"], {"Depression, severe", "well"}),
        (["HIV+", "HIV-"], {"HIV+", "HIV-"}),
        (["a", "b", "a+b", "b, a", "a; b"], {"a", "b"}),
    ],
)
def test_what_parts_the_classes_in_a_label(tmp_path, labels, classes):
    pd.DataFrame({"id": range(len(labels)), "label": labels, "text": "Fine."}).to_csv(tmp_path / "m.csv", index=False)
    assert set(read(tmp_path / "m.csv").classes) == classes


def test_a_files_name_is_never_words(tmp_path):
    document = docx.Document()
    document.add_paragraph("From Word.")
    document.save(tmp_path / "a.docx")
    (tmp_path / "m.csv").write_text("id,label,text\n1,a,a.docx\n")
    assert read(tmp_path / "m.csv").words == ["From Word."]
    (tmp_path / "m.csv").write_text("id,label,text\n1,a,a.pdf\n")
    with pytest.raises(InputError, match=r"names a \.pdf file"):
        read(tmp_path / "m.csv")


def test_a_class_too_small_to_split(tmp_path):
    table = pd.read_csv(manifest(tmp_path, 10)).drop(columns="split")
    table.loc[table.id == "p4", "label"] = "rare"
    table.to_csv(tmp_path / "manifest.csv", index=False)
    with pytest.raises(InputError, match="row 10: the class rare is too small"):
        pmlf_jax.prepare(pmlf_config({"data.path": tmp_path / "manifest.csv"}))


def test_the_mmh_release(tmp_path):
    for split, label, shape in (("train", 0, (250, 13)), ("val", 3, (13, 250)), ("test", 2, (250, 13))):
        folder = tmp_path / f"c/{split}1"
        folder.mkdir(parents=True)
        (tmp_path / f"{split}path").mkdir()
        np.save(folder / "combined_mfcc.npy", np.ones(shape))
        np.save(folder / "t.npy", np.ones((2, 7)))
        (folder / "video.csv").write_text("AU01_r\n" + "1\n" * 20)
        for kind, file in (("audio", "combined_mfcc.npy"), ("text", "t.npy"), ("video", "video.csv")):
            (tmp_path / f"{split}path/{split}{kind}path.txt").write_text(f"/c\\{split}1\\{file} {label}\n\n")
    (tmp_path / "pretrainpath").mkdir()
    (tmp_path / "c/train1/d.txt").write_text("A calm face.")
    (tmp_path / "pretrainpath/trainvideo.txt").write_text("c/train1/video.csv\n")
    (tmp_path / "pretrainpath/traintext.txt").write_text("c/train1/d.txt\n")
    corpus = read(tmp_path, window_seconds=1)
    assert [corpus.classes[k] for k in corpus.labels.argmax(1)] == ["MD", "HC", "ANX"]
    assert corpus.recordings.example.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, -1]
    assert corpus.recordings.moments["audio"].length.sum() == 750
    assert (corpus.descriptions[-1], corpus.owner[-1]) == ("A calm face.", 0)
    with pytest.raises(InputError, match="which task a frame belongs to"):
        pmlf_jax.prepare(pmlf_config({"data.path": tmp_path, "variants": "no_task_reading"}))

    (tmp_path / "stage 1/c/train1").mkdir(parents=True)
    (tmp_path / "stage 1/c/train1/1.csv").write_text("AU01_r\n" + "2\n" * 20)
    (tmp_path / "stage 1/c/train1/1.txt").write_text("A tense face.")
    (tmp_path / "pretrainpath/trainvideo.txt").write_text("/c/train1/1.csv\n")
    (tmp_path / "pretrainpath/traintext.txt").write_text("/c/train1/1.txt\n")
    assert read(tmp_path).descriptions[-1] == "A tense face."
    shutil.copytree(tmp_path / "stage 1", tmp_path / "copy")
    (tmp_path / "copy/c/train1/1.txt").write_text("A still face.")
    with pytest.raises(InputError, match=r"2 folders.*data\.pretrain_path"):
        read(tmp_path)
    assert read(tmp_path, pretrain_path=str(tmp_path / "copy")).descriptions[-1] == "A still face."


def test_edaic_from_an_archive_whose_video_ends_early(tmp_path):
    files = {
        "300_Transcript.csv": "Start_Time,End_Time,Text,Confidence\n1,2,hello,0.9\n50,51,late,0.9\n3,4,,0.9\n",
        "features/300_OpenFace2.1.0_Pose_gaze_AUs.csv": "frame,timestamp,success,AU01_r\n1,0,1,2\n2,0.03,1,4\n",
        "features/300_OpenSMILE2.3.0_mfcc.csv": "name;frameTime;pcm_fftMag_mfcc[0]\n'u';0;1\n'u';30;2\n",
    }
    with tarfile.open(tmp_path / "300_P.tar.gz", "w:gz") as archive:
        for name, text in (edaic_extras(300) | files).items():
            (tmp_path / "member").write_text(text)
            archive.add(tmp_path / "member", f"300_P/{name}")
    (tmp_path / "train_split.csv").write_text("Participant_ID,Gender,PHQ_Binary,PHQ_Score\n300,male,0,10\n")
    corpus = read(tmp_path)
    assert (corpus.classes, corpus.words) == (("depressed",), ["hello", "", "late"])
    assert [found.length.tolist() for found in corpus.recordings.moments.values()] == [[1, 0, 0], [1, 1, 0]]
    assert corpus.recordings.read(0)["face"].tolist() == [[3]]

    with tarfile.open(tmp_path / "300_P.tar.gz") as archive:
        archive.extractall(tmp_path / "disk", filter="data")
    (tmp_path / "study").mkdir()
    (tmp_path / "train_split.csv").rename(tmp_path / "study/train_split.csv")
    (tmp_path / "study/data").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/loop").symlink_to(tmp_path / "disk")
    linked = read(tmp_path / "study")
    assert (linked.words, linked.recordings.read(0)["face"].tolist()) == (corpus.words, [[3]])


def test_rows_of_one_id_that_differ_in_a_subgroup_are_refused(tmp_path):
    table = pd.read_csv(manifest(tmp_path, 10))
    table.loc[1, "sex"] = "f"
    table.to_csv(tmp_path / "manifest.csv", index=False)
    with pytest.raises(InputError, match="the id p0 has another sex"):
        pmlf_jax.prepare(pmlf_config({"data.path": tmp_path / "manifest.csv"}))
