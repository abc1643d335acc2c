"""What the recorder hears besides the probe."""

import numpy as np
import scipy.fft

from ...autograd import Array
from ..recording import SAMPLE_RATE
from .lab import Lab

_FLAT_BELOW = 20.0  # Hz, or pink noise would be mostly infrasound
_MAINS = (50, 60)  # Hz
_HARMONICS = np.arange(1, 9)


def add_noise(audio: Array, lab: Lab, rng: np.random.Generator) -> None:
    """Add noise and perhaps hum, each so far below each channel's power, and clip at ±1."""
    samples = audio.shape[1]
    size = scipy.fft.next_fast_len(samples, real=True)
    hertz = np.arange(size // 2 + 1, dtype=np.float32) * np.float32(SAMPLE_RATE / size)
    colour = np.maximum(hertz, _FLAT_BELOW) ** (-rng.uniform(*lab.noise_slope) / 2)
    below = 10 ** (-rng.uniform(*lab.snr) / 20)
    hum = _hum(samples, lab, rng) if rng.random() < lab.hum else None
    for channel in audio:
        # Any independent bins make Gaussian noise, and even ones are the quickest to draw.
        bins = (rng.random(2 * len(colour), np.float32) - 0.5).view(np.complex64)
        noise, level = scipy.fft.irfft(bins * colour, size)[:samples], _rms(channel)
        channel += level * below / _rms(noise) * noise
        if hum is not None:
            channel += level * float(rng.choice((-1, 1))) * hum
    np.clip(audio, -1, 1, out=audio)


def _hum(samples: int, lab: Lab, rng: np.random.Generator) -> Array:
    """The mains and its harmonics, which fall off as 1/n or so, below a signal of unit power."""
    cycle = SAMPLE_RATE // rng.choice(_MAINS)
    spectrum = np.zeros(cycle // 2 + 1, complex)
    spectrum[_HARMONICS] = rng.standard_normal(2 * len(_HARMONICS)).view(complex) / _HARMONICS
    wave = np.fft.irfft(spectrum)
    wave *= 10 ** (-rng.uniform(*lab.hum_snr) / 20) / _rms(wave)
    return np.resize(wave.astype(np.float32), samples)


def _rms(signal: Array) -> float:
    return float(np.sqrt(np.mean(signal**2)))
