"""A simulated take, written as a recorder and Motive would write it, and read again."""

import lab
import numpy as np
import pytest
import soundfile

from soundmhpe.autograd import REFERENCE, Tensor, ops
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data.folder import open_dataset, open_take
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.manifest import read_manifest
from soundmhpe.refimpl.layout import AMP_LAYOUT

MANIFEST = 'format = 1\n[[take]]\naudio = ["1.wav", "2.wav"]\nposes = "{}"\ngroup = "A"\n{}\n'
FRAME = 1 / lab.FPS


def record(folder, seconds, drift_ppm, **staging):
    take = lab.stage(seconds, **staging)
    lab.sound_claps(take, peak=0.5)
    lab.write_recorder([folder / "1.wav", folder / "2.wav"], take.audio, drift_ppm=drift_ppm)
    times = (np.arange(len(take.poses)) + 0.5) / lab.FPS
    top = np.outer(0.03 + lab.jaws(times, take.claps, 0.15), [0, 0, 1])
    lab.write_motive(
        folder / "take.csv", lab.with_gaps(take.poses), markers={"Top": top, "Base": 0 * top}
    )
    return folder, take


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(tmp_path_factory.mktemp("day"), 14, 150)


def opened(folder, settings, poses="take.csv"):
    (folder / "manifest.toml").write_text(MANIFEST.format(poses, settings))
    manifest = read_manifest(folder)
    return open_take(folder, manifest, manifest.takes[0], AMP_LAYOUT)


def lags(found, take, drift_ppm):
    """How late the poses are in each half, in seconds: their error along the joints' velocity."""
    heard = found.first_sample / 48_000 + (np.arange(len(found.poses)) + 0.5) / 20
    times = take.late + heard / (1 + drift_ppm / 1e6)
    before, true, after = (lab.at_times(take.poses, lab.FPS, times + d) for d in (-FRAME, 0, FRAME))
    speed = np.where(np.isnan(found.poses), np.nan, (after - before) / (2 * FRAME))
    assert np.nanmedian(np.abs(found.poses - true)) < 0.001
    halves = zip(np.array_split(found.poses - true, 2), np.array_split(speed, 2), strict=True)
    return np.array([np.nansum(error * v) / np.nansum(v * v) for error, v in halves])


@pytest.mark.parametrize(
    ("settings", "within"),
    [
        ('sync = "claps"', FRAME / 2),
        ('sync = "clapper"\nclapper = ["Top", "Base"]', FRAME / 2),
        ('sync = "aligned"\noffset = -17.00255\ndrift_ppm = 150', 1e-4),
    ],
)
def test_it_comes_back_aligned_and_trimmed(recorded, settings, within):
    folder, take = recorded
    found = opened(folder, settings)
    assert np.abs(lags(found, take, 150)).max() < within
    assert found.first_sample / 48_000 == pytest.approx(3, abs=0.02)
    assert found.poses.shape == (170, 2, 21, 3)
    assert 0.003 < np.isnan(found.poses).mean() < 0.03


@pytest.mark.slow
def test_a_drift_of_several_frames_from_one_clap_at_each_end(tmp_path):
    _, take = record(tmp_path, 100, 450, rhythm=[0])
    assert np.abs(lags(opened(tmp_path, 'sync = "claps"'), take, 450)).max() < FRAME / 4


def test_training_hears_the_clean_takes_features(recorded):
    folder, take = recorded
    start = round(opened(folder, 'sync = "claps"').first_sample / 1.00015)
    data = open_dataset(folder, AMP_LAYOUT, REFERENCE, progress=False)
    clean = Tensor(take.audio[:, start:][:, : 8 * 2400])
    difference = data.features[0][:8] - ops.log_mel(clean, scale=AMP_LAYOUT.mel_scales[0]).data
    assert np.abs(difference.mean(axis=0)).max() < 0.05  # in any channel and band, the top one too


def test_check_reports_the_alignment_and_nothing_else(recorded, capsys):
    (recorded[0] / "manifest.toml").write_text(MANIFEST.format("take.csv", 'sync = "claps"'))
    assert main(["check", str(recorded[0])]) == 0
    printed = capsys.readouterr().out
    assert float(printed.split()[2]) == pytest.approx(-17.00255, abs=FRAME)
    assert "6 claps" in printed


def test_it_never_guesses(recorded):
    folder, _ = recorded
    np.savez(folder / "other.npz", poses=lab.moving(33, seed=1), fps=lab.FPS)
    for settings, message in (
        ('sync = "claps"', r"1\.wav: cannot be .* Heard: 3\.5.* write offset"),
        ("offset = 50\ndrift_ppm = 0", "no time in common"),
        ('sync = "clapper"\nclapper = ["Top", "Base"]', "has both markers 'Top' and 'Base'"),
    ):
        (folder / "manifest.toml").write_text(MANIFEST.format("other.npz", settings))
        with pytest.raises(UserError, match=message):
            open_dataset(folder, AMP_LAYOUT, REFERENCE, progress=False)


def test_another_takes_poses_are_refused_though_every_clap_fits(tmp_path):
    take = lab.stage(30, late=1)
    lab.sound_claps(take, peak=0.5)
    for name, part in zip(("1.wav", "2.wav"), np.array_split(take.audio.T, 2), strict=True):
        soundfile.write(tmp_path / name, part, lab.RATE)
    other = lab.moving(33, seed=1)
    lab.clap_hands(other[:, 0], take.claps)
    for poses, kinds in ((take.poses, []), (other, ["pairing"])):
        np.savez(tmp_path / "poses.npz", poses=poses, fps=lab.FPS)
        verdict = opened(tmp_path, 'sync = "claps"\nambisonics = "ambix"', "poses.npz").verdict
        assert verdict.alignment.clock.offset == pytest.approx(-1, abs=FRAME)
        assert [finding.kind for finding in verdict.findings] == kinds


def test_cameras_that_start_after_the_recorder(recorded):
    folder, take = recorded
    np.savez(folder / "late.npz", poses=take.poses[round(20.2 * lab.FPS) :], fps=lab.FPS)
    found = opened(folder, 'sync = "claps"', "late.npz")
    assert found.first_sample / 48_000 == pytest.approx(3.2, abs=FRAME)
    assert np.abs(lags(found, take, 150)).max() < FRAME / 2
