import json
import sys

import numpy as np
import pytest
import train_radar

from soundmhpe import refimpl
from soundmhpe.refimpl.data.mars import MARS_SKELETON, Clip
from soundmhpe.refimpl.data.radar import grids
from soundmhpe.refimpl.views import animation

LOST_JOINT = {"a": 1, "b": 2, "c": 3}


@pytest.fixture
def data(tmp_path):
    """Three linked subjects, each known by a lost joint, with files of 6 and 7 frames."""
    (tmp_path / "data").mkdir()
    random = np.random.default_rng(0)
    names = ",".join(f"{joint}_{axis}" for joint in MARS_SKELETON.joints for axis in "XYZ")
    for subject, lost in LOST_JOINT.items():
        (folder := tmp_path / subject / "timesplit").mkdir(parents=True)
        (tmp_path / "data" / subject).symlink_to(folder.parent)
        for part, frames in (("validate", 6), ("test", 7)):
            points = [f"{frame},0.1,1.9,{random.random()},0.4,9" for frame in range(frames)]
            radar = ["Frame #,X,Y,Z,Doppler,Intensity", *points]
            (folder / f"radar_data_{part}.csv").write_text("\n".join(radar))
            poses = random.random((frames, 25, 3)).astype(str)
            poses[:, lost] = ""
            kinect = [names, *(",".join(pose.ravel()) for pose in poses)]
            (folder / f"kinect_data_{part}.csv").write_text("\n".join(kinect))
    return tmp_path / "data"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*arguments):
        line = ["train_radar.py", "--device", "cpu", "--out", tmp_path / "run", *arguments]
        monkeypatch.setattr(sys, "argv", [*map(str, line)])
        monkeypatch.setattr(animation, "FRAMES", 2)
        train_radar.main()
        return json.loads((tmp_path / "run/metrics.json").read_text())

    return run


def lost_joints(subjects):
    poses = np.concatenate([clip.poses for clips in subjects.values() for clip in clips])
    return set(np.isnan(poses).nonzero()[1])


def test_a_fold_learns_nothing_of_its_subject_and_scores_only_their_test_file(data):
    training, test = train_radar.split(data, "b", seed=0)
    assert lost_joints(training) == {1, 3} and lost_joints(test) == {2}
    assert [len(clip.poses) for clip in test["b"]] == [7]


def test_without_a_fold_the_files_are_split_and_not_the_people(data):
    for subjects, frames in zip(train_radar.split(data, None, seed=0), (6, 7), strict=True):
        assert [len(clip.poses) for (clip,) in subjects.values()] == [frames] * 3


def test_folds_that_cannot_be_run(data):
    with pytest.raises(refimpl.UserError, match=r"no fold 1: give one of a, b, c$"):
        train_radar.split(data, "1", seed=0)
    with pytest.raises(refimpl.UserError, match="no one else to train on"):
        train_radar.split(data / "a/timesplit", "timesplit", seed=0)
    with pytest.raises(refimpl.UserError, match=r"there is no radar_data_validate\.csv under"):
        train_radar.split(data / "nobody", "a", seed=0)


def test_a_pose_is_predicted_from_the_frames_on_both_sides_of_it():
    points = np.random.default_rng(0).random((5, 5), np.float32) + np.float32([0, 1.5, 0, 0, 0])
    clip = Clip(points, np.arange(5), np.arange(5.0)[:, None, None] * np.ones((25, 3)))
    take = train_radar.recording(clip, "", "", refimpl.ModelConfig(frames_in=8, frames_out=4))
    np.testing.assert_array_equal(take.poses[:, 0, 0, 0], [*[np.nan] * 4, *range(5), *[np.nan] * 3])
    np.testing.assert_array_equal(take.features[0][:8, 0], grids(clip)[[0, 0, 0, 1, 2, 3, 4, 4]])


def test_a_fold_resumes_as_itself_and_as_no_other(data, run):
    arguments = "--data", data, "--steps", 2, "--fold"
    metrics = run(*arguments, "b")
    assert metrics["test_groups"] == ["b"] and metrics["windows"] == 2
    assert run(*arguments, "b", "--resume") == metrics
    with pytest.raises(refimpl.UserError, match="cannot resume"):
        run(*arguments, "c", "--resume")


@pytest.mark.slow
def test_plus_finds_the_limbs_of_a_new_person_after_learning_from_one_other(real_data, run):
    arguments = "--fold", "subject3", "--variant", "plus", "--steps", 600
    metrics = run("--data", real_data / "mars", *arguments)
    assert metrics["root_mpjpe_mm"] < 0.7 * metrics["controls"]["mean_pose"]["root_mpjpe_mm"]
