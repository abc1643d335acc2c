"""The log-mel spectrogram."""

import math
from functools import lru_cache

import numpy as np
import scipy.fft
from scipy.sparse import csr_array

from ....autograd import Array, Tensor, ops
from ..conventions import OURS, Conventions

PER_NEPER = {"natural": 1.0, "log10": 1 / math.log(10), "decibels": 10 / math.log(10)}


def log_mel(scale: ops.MelScale, choices: Conventions, audio: Tensor) -> Tensor:
    if choices == OURS:
        return ops.log_mel(audio, scale=scale)
    size = scale.window if choices.fft_size == "window" else 2 ** math.ceil(math.log2(scale.window))
    frames = _frames(audio.data, scale.window, choices)
    spectrum = np.abs(scipy.fft.rfft(frames * _taper(scale, choices).astype(frames.dtype), size))
    if choices.spectrum == "power":
        spectrum **= 2
    filters = _filters(scale, size, choices.mel_scale, choices.mel_norm).astype(spectrum.dtype)
    mel = (spectrum.reshape(-1, size // 2 + 1) @ filters).reshape(*frames.shape[:-1], -1)
    mel = mel + choices.floor if choices.flooring == "added" else np.maximum(mel, choices.floor)
    return Tensor(np.log(mel) * PER_NEPER[choices.logarithm])


def _frames(audio: Array, window: int, choices: Conventions) -> Array:
    """(batch, frames, channels, window). Centring adds a last frame, which is dropped."""
    batch, channels, samples = audio.shape
    if channels == len(choices.channels):
        audio = audio[:, [OURS.channels.index(letter) for letter in choices.channels]]
    padding = (0, 0), (0, 0), (window // 2, 0)
    if choices.framing == "centred-reflect":
        audio = np.pad(audio, padding, "reflect")
    elif choices.framing == "centred-zeros":
        audio = np.pad(audio, padding)
    used = samples - samples % window
    return audio[..., :used].reshape(batch, channels, -1, window).swapaxes(1, 2)


def _taper(scale: ops.MelScale, choices: Conventions) -> Array:
    tapers: dict[str, Array] = {
        "periodic-hann": scale.taper,
        "symmetric-hann": np.hanning(scale.window),
        "hamming": 0.08 + 0.92 * scale.taper,
        "none": np.ones(scale.window),
    }
    return tapers[choices.window]


@lru_cache(maxsize=32)
def _filters(scale: ops.MelScale, size: int, mel_scale: str, norm: str) -> "csr_array[np.float64]":
    """(bins, mels) for an FFT of `size`."""
    edges = _edges(scale.sample_rate / 2, scale.mels + 2, mel_scale)
    bins = np.fft.rfftfreq(size, 1 / scale.sample_rate)
    peaks = 2 / (edges[2:] - edges[:-2]) if norm == "area" else np.ones(scale.mels)
    filters = [np.interp(bins, edges[i : i + 3], [0, peak, 0]) for i, peak in enumerate(peaks)]
    return csr_array(np.transpose(filters))


def _edges(nyquist: float, count: int, mel_scale: str) -> Array:
    """Frequencies that are evenly spaced in mel."""
    if mel_scale == "htk":
        return np.geomspace(700, 700 + nyquist, count) - 700
    growth = math.log(6.4) * 15 / 27  # in units of the linear part, which ends at 1 kHz
    top = 1 + math.log(nyquist / 1000) / growth if nyquist > 1000 else nyquist / 1000
    mel = np.linspace(0, top, count)
    return 1000 * np.where(mel < 1, mel, np.exp((mel - 1) * growth))
