import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from emulator import emulated_backend

from soundmhpe.kernels.cuda import GpuUnavailable
from soundmhpe.refimpl import Predictor, UserError, open_device
from soundmhpe.refimpl.tracking import windows
from soundmhpe.refimpl.tracking.tracker import Tracker
from soundmhpe.refimpl.tracking.tracks import Tracks

FRAME = 400


def track(model, audio, cuts=()):
    return Tracks.join([*Tracker(model, threshold=0).stream(np.split(audio, cuts, axis=1))])


def by_place(poses):
    return poses[np.argsort(poses[:, 0, 0])]


@pytest.mark.parametrize(
    ("options", "frames", "ends"),
    [
        ({}, 24, [24]),
        ({}, 69, [24, 32, 40, 48, 56, 64, 69]),
        ({"frames_out": 6}, 35, [24, 28, 32, 35]),
        ({"frames_out": 24}, 50, [24, 48, 50]),
        ({"frames_in": 4, "frames_out": 4}, 39, [*range(4, 37, 4), 39]),
        ({"scales": (0.25, 0.5, 1)}, 41, [24, 32, 40, 41]),
    ],
)
def test_each_frame_comes_from_the_first_window_that_predicts_it(
    small_model, noise, options, frames, ends
):
    model, audio = small_model(**options), noise(frames * FRAME + 399)
    length = model.config.frames_in
    tracks, first = track(model, audio, [1, 5000, 13_000]), length - model.config.frames_out
    assert tracks.frame.tolist() == np.arange(first, frames).repeat(3).tolist()
    np.testing.assert_allclose(tracks.time, tracks.frame * 0.05 + 0.025)
    windows = np.stack([audio[:, (end - length) * FRAME : end * FRAME] for end in ends])
    poses, confidences = Predictor.from_audio(model)(windows)
    for frame in range(first, frames):
        window = next(index for index, end in enumerate(ends) if end > frame)
        rows, expected = tracks.where(tracks.frame == frame), poses[window, :, frame - ends[window]]
        assert np.abs(by_place(rows.pose) - by_place(expected)).max() < 1e-4
        assert np.abs(np.sort(rows.confidence) - np.sort(confidences[window])).max() < 1e-5


@pytest.mark.parametrize("device", ["reference", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("cuts", [np.arange(0, 240_000, 257), [0, 0, 1, 9599, 9600, 130_001]])
def test_chunks_give_the_poses_of_the_whole(small_model, noise, device, cuts):
    audio = noise(603 * FRAME)
    whole = track(small_model(), audio)
    chunked = track(small_model(backend=open_device(device)), audio.astype(float), cuts)
    assert len(whole.frame) == 587 * 3
    assert (chunked.frame == whole.frame).all() and (chunked.track == whole.track).all()
    assert np.abs(chunked.pose - whole.pose).max() < 1e-4


@pytest.mark.slow
def test_the_gpus_recorded_graphs_give_the_same_poses(small_model, noise):
    try:
        backend = emulated_backend("float32")
    except GpuUnavailable as error:
        pytest.skip(str(error))
    audio = noise(67 * FRAME)
    tracks, expected = track(small_model(backend=backend), audio), track(small_model(), audio)
    assert np.abs(tracks.pose - expected.pose).max() < 1e-3


def test_poses_come_with_the_sample_that_completes_their_window(small_model, noise):
    tracker, audio = Tracker(small_model(), threshold=0), noise(32 * FRAME)
    results = [tracker.push(chunk) for chunk in np.split(audio, [9599, 9600, 12_799], axis=1)]
    assert [sorted({*r.frame}) for r in results] == [[], [*range(16, 24)], [], [*range(24, 32)]]
    assert (tracker.finish().pose.shape, tracker.frames) == ((0, 21, 3), range(16, 32))
    with pytest.raises(UserError, match="finished"):
        tracker.push(audio)


def test_audio_shorter_than_a_window_predicts_no_frames(small_model, noise):
    tracker = Tracker(small_model(), threshold=0)
    assert [len(part.frame) for part in tracker.stream([noise(9599)])] == [0, 0]
    assert not tracker.frames


def test_spectra_are_computed_once_and_batches_have_few_shapes(small_model, noise, monkeypatch):
    model, samples, batches = small_model(), [], set()
    spectra, predict = windows.features_of, Predictor.__call__
    monkeypatch.setattr(
        windows, "features_of", lambda x, *rest: samples.append(x.shape[-1]) or spectra(x, *rest)
    )
    monkeypatch.setattr(
        Predictor, "__call__", lambda self, *x: batches.add(len(x[0])) or predict(self, *x)
    )
    track(model, noise(1200 * FRAME), np.cumsum([3200 * n for n in (5, 2, 3, 7, 11, 13, 50)]))
    assert (sum(samples), batches) == (1200 * FRAME, {1, 4, 32})


def test_memory_does_not_grow(small_model, noise):
    tracker, chunk, held = Tracker(small_model(), threshold=0), noise(64 * FRAME), []
    tracemalloc.start()
    for _ in range(20):
        tracker.push(chunk)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[4] < 100_000  # each chunk's audio is 410 kB, and its rows 54 kB


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (np.zeros((800, 4)), r"\(4, samples\), not \(800, 4\): transpose"),
        (np.zeros((2, 800)), r"not \(2, 800\)$"),
        (np.zeros(4), r"not \(4,\)"),
        (np.zeros((4, 800), np.int16), "int16"),
        *(
            (np.pad(np.full((1, 1), value), [(3, 0), (800, 20_000)]), "at 0.600 s")
            for value in (np.nan, np.inf, -32768.0)
        ),
    ],
)
def test_a_refused_chunk_changes_nothing(small_model, noise, chunk, message):
    model, audio = small_model(), noise(24 * FRAME)
    tracker = Tracker(model, threshold=0)
    tracker.push(audio[:, :4000])
    with pytest.raises(UserError, match=message):
        tracker.push(chunk)
    assert np.array_equal(tracker.push(audio[:, 4000:]).pose, track(model, audio).pose)


def test_unusable_settings_and_models(small_model, noise):
    with pytest.raises(UserError, match="from 0 to 1, not 50"):
        Tracker(small_model(), threshold=50)
    with pytest.raises(UserError, match="at least 4 frames"):
        Tracker(small_model(frames_out=2))
    broken = small_model()
    broken.parameters.values[:] = np.nan
    with pytest.raises(UserError, match="not finite"):
        Tracker(broken).push(noise(24 * FRAME))


def test_trackers_in_two_threads_agree_and_leave_the_model_trainable(small_model):
    model, audio = small_model(), np.random.default_rng(0).normal(0, 0.1, (4, 40_000))

    def track(_):
        tracker = Tracker(model, threshold=0)
        return np.concatenate([tracker.push(chunk).pose for chunk in np.split(audio, 20, axis=1)])

    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(*pool.map(track, range(2)))
    assert all(tensor.requires_grad for tensor in model.parameters.tensors.values())
