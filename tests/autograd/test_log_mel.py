"""On broadband noise: on a pure tone, float32 rounding outweighs a wrong window."""

import librosa
import numpy as np
import pytest

from soundmhpe.autograd import Tensor, gradients, ops

PAPER = [ops.MelScale(48_000, 2400 * k, 128 * k) for k in (1, 2, 4)]
SHORT = [ops.MelScale(48_000, 2400 // k, 128 // k) for k in (2, 4)]
ODD = [ops.MelScale(22_050, 441, 20), ops.MelScale(1600, 64, 5)]  # the last is all below 1 kHz


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def log_mel(audio, scale):
    return ops.log_mel(Tensor(audio), scale=scale).data


@pytest.mark.parametrize("scale", PAPER + SHORT + ODD, ids=lambda scale: str(scale.window))
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_against_librosa(scale, dtype, tolerance):
    audio = noise(2, 3, 5 * scale.window + 17).astype(dtype)
    audio[1] *= 1e-5  # quiet enough for the floor to count
    power = librosa.feature.melspectrogram(
        y=audio.astype(np.float64),
        sr=scale.sample_rate,
        n_fft=scale.window,
        hop_length=scale.window,
        center=False,
        n_mels=scale.mels,
        dtype=np.float64,
    )
    found = log_mel(audio, scale)
    assert found.shape == (2, 5, 3, scale.mels)
    assert np.abs(found - np.log(power + 1e-10).transpose(0, 3, 1, 2)).max() < tolerance


@pytest.mark.parametrize("scale", PAPER + SHORT, ids=lambda scale: str(scale.window))
def test_no_filter_is_empty(scale):
    assert np.all(scale.filters.max(1) > 0)


def test_a_loud_batch_mate_changes_nothing():
    audio = noise(2, 4, 4800) * np.array([1e-6, 1e3])[:, None, None]
    assert np.abs(log_mel(audio, PAPER[0])[0] - log_mel(audio[0], PAPER[0])).max() < 1e-12


def test_silence_gives_the_floor_and_no_gradient():
    audio = Tensor(np.zeros((4, 2400), np.float32), requires_grad=True)
    result = ops.log_mel(audio, scale=PAPER[0])
    assert result.data == pytest.approx(np.log(1e-10))
    assert not gradients(result, [audio])[0].any()


def test_audio_shorter_than_the_window_has_no_frames():
    assert log_mel(noise(4, 2399), PAPER[0]).shape == (0, 4, 128)


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("window", [64, 600, 2400])
def test_empty_filters_are_counted(window):
    filters = librosa.filters.mel(sr=48_000, n_fft=window, n_mels=128, dtype=float)
    assert ops.MelScale(48_000, window, 128).empty_filters == np.sum(~filters.any(1))


def test_equal_scales_share_filters_that_nobody_can_change():
    assert ops.MelScale(8000, 64, 5).filters is ops.MelScale(8000, 64, 5).filters
    with pytest.raises(ValueError, match="read-only"):
        PAPER[0].filters[0] = 1


def test_an_intensity_as_weak_as_the_floor_is_shortened_by_root_two():
    scale = ops.MelScale(8000, 64, 5)
    click = np.zeros((2, 64))
    click[:, 32] = 1e-5  # where the window is 1, so every bin's intensity is 1e-10
    found = ops.mel_intensity(Tensor(click), scale=scale).data
    assert found.ravel() == pytest.approx(scale.filters.sum(1) / 2**0.5)


@pytest.mark.parametrize("operation", [ops.log_mel, ops.mel_intensity])
def test_integer_samples_are_refused(operation):
    with pytest.raises(TypeError, match="int16"):
        operation(Tensor(np.ones((4, 64), np.int16)), scale=ops.MelScale(8000, 32, 4))
