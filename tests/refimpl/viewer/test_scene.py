from pathlib import Path

import numpy as np
import pytest
import soundfile

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.tracking.tracker import Tracker
from soundmhpe.refimpl.tracking.tracks import Tracks
from soundmhpe.refimpl.views.viewer import excerpt
from soundmhpe.refimpl.views.viewer.scene import build_scene

SCALES = tuple(refimpl.Scale(k, 8) for k in (0.5, 1, 4))
LAYOUT = refimpl.Layout(refimpl.AMP_SKELETON, 20, 4, SCALES, 8000)
MODEL = refimpl.SoundMHPE(refimpl.ModelConfig(16, 1, 1, slots=2, heads=2, ffn_width=16), LAYOUT)


@pytest.fixture(autouse=True)
def take(tmp_path, monkeypatch):
    """The audio and poses of the second take of a simulated data set: 100 frames, two people."""
    monkeypatch.chdir(tmp_path)
    random, manifest = np.random.default_rng(0), "format = 1\nsimulated = true\n"
    for name in ("one", "two"):
        audio = random.normal(0, 0.1, (4, 40_000)).astype(np.float32)
        poses = random.uniform(0, 1.7, (100, 2, 21, 3)).astype(np.float32)
        poses[50, :, 3] = poses[60] = np.nan
        soundfile.write(f"{name}.wav", audio.T, 8000, "FLOAT")
        np.savez(f"{name}.npz", poses=poses, fps=20)
        manifest += f'[[take]]\naudio = "{name}.wav"\nposes = "{name}.npz"\ngroup = "{name}"\n'
        manifest += 'ambisonics = "ambix"\nsync = "aligned"\n'
        manifest += (
            'accept = ["probe", "bones", "swaps", "sides"]\n'  # audio and poses are noise here
        )
    Path("manifest.toml").write_text(manifest)
    refimpl.save_checkpoint("model.npz", MODEL)
    return audio, poses


def cut(source, **stretch):
    if source == "files":
        files = {"truth": [Path("two.npz")], "ambisonics": "ambix"}
        return excerpt.from_audio(MODEL, [Path("two.wav")], **files, **stretch)
    data = refimpl.open_dataset(Path(), LAYOUT, MODEL.backend)
    return excerpt.from_take(MODEL, data, data.takes[1], **stretch)


@pytest.mark.parametrize("source", ["files", "data set"])
@pytest.mark.parametrize(
    ("start", "duration", "frames"),
    [(0, None, range(100)), (2.15, 1, range(43, 63)), (4.9, 9, [98, 99]), (0, 0.1, [0, 1])],
)
def test_a_scene_holds_the_trackers_poses_at_the_right_times(take, source, start, duration, frames):
    (audio, truth), frames = take, np.array(frames)
    scene = build_scene(MODEL, cut(source, start=start, duration=duration), threshold=0)
    rows = Tracks.join([*Tracker(MODEL, threshold=0).stream([audio])])
    rows = rows.where((frames[0] <= rows.frame) & (rows.frame <= frames[-1]))
    assert scene.excerpt.data.simulated
    assert scene.tracks.frame.tolist() == rows.frame.tolist()
    ours, theirs = (np.sort(t.pose.reshape(-1, 2, 63), axis=1) for t in (scene.tracks, rows))
    assert np.abs(ours - theirs).max(initial=0) < 1e-4
    np.testing.assert_array_equal(scene.truth, truth[frames])
    spectrogram = refimpl.log_mel(audio, sample_rate=8000, window=400, mels=8)
    assert np.abs(scene.signal - spectrogram[frames, 0]).max() < 1e-4
    assert np.isnan(scene.errors).any(1).tolist() == ((frames < 16) | (frames == 60)).tolist()


def test_a_frames_errors_are_those_of_the_poses_drawn(take):
    scene = build_scene(MODEL, cut("files"), threshold=0)
    for frame in (16, 50, 97):
        poses, truth = scene.tracks.pose[scene.tracks.frame == frame], take[1][frame]
        either = [
            [np.nanmean(np.linalg.norm(gap, axis=-1)) for gap in (gaps, gaps - gaps[:, :1])]
            for gaps in (poses - truth, poses[::-1] - truth)
        ]
        assert np.abs(1000 * np.array(either) - scene.errors[frame]).max(1).min() < 0.01


def test_truth_at_another_rate_that_ends_early(take):
    np.savez("two.npz", poses=take[1][:30].repeat(3, axis=0), fps=60)
    truth = build_scene(MODEL, cut("files", start=1)).truth
    np.testing.assert_array_equal(truth[:10], take[1][20:30])
    assert np.isnan(truth[10:]).all()


def view(*arguments):
    main(["view", "model.npz", "--device", "reference", *arguments])


def test_a_long_take_is_cut_and_the_command_says_so(monkeypatch, capsys):
    monkeypatch.setattr(excerpt, "MOST_FRAMES", 40)
    view(".", "--take", "2", "--start", "1", "-o", "page.html")
    printed = capsys.readouterr().out
    assert "two.wav, from 1.00 s to 3.00 s of 5.00 s" in printed
    assert "--start 3\n" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([".", "--take", "3"], "a number from 1 to 2"),
        ([".", "--start", "5"], "which lasts 5.00 s"),
        ([".", "--start", "nan"], "which lasts 5.00 s"),
        ([".", "--duration", "1201"], "at most 1200 s"),
        ([".", "--truth", "one.npz"], "give only DIR"),
        (["one.wav", "--take", "1"], "not a folder"),
        (["one.wav", "-o", "one.npz", "--overwrite"], "must end in .html"),
    ],
)
def test_refusals(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        view(*arguments)
    assert message in capsys.readouterr().err
    assert not [*Path().glob("*.html")]
