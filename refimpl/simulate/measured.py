"""The empty room, measured: from an impulse response, or from a recording of the probe."""

from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.transform import Rotation

from ...autograd import Array
from ..errors import UserError
from ..features.probe import FREQUENCIES
from ..features.response import ROW, aligned, hears_probe
from ..formats.audio import Audio, open_audio
from ..formats.sound_file import open_sound_file
from ..recording import CHANNELS, PERIOD, SAMPLE_RATE
from .air import mean_speed
from .bands import band_powers, envelope
from .lab import Lab
from .loudspeaker import pulse_spectrum
from .placement import smoothstep
from .room import LONGEST, XYZ, YZX, Room, free_path, pick_up

_MOST_SECONDS = 60  # that are read of a file
_BEFORE, _AFTER = 48, 96  # samples around its peak that count as the direct sound
_TRUSTED = (300, 4000)  # Hz, in which an ambisonic microphone's patterns are nearly right
_TEN_MS = SAMPLE_RATE // 100


def measured_room(lab: Lab) -> Room:
    """The file's room, turned and delayed so that its speaker stands where the lab's does."""
    path = Path(str(lab.measured))
    file = open_sound_file(path)
    if file.channels == CHANNELS and not (lab.ambisonics or file.noted):
        raise UserError(
            f"{path} does not say in which order its channels are: write "
            'ambisonics = "ambix" (W, Y, Z, X) or "fuma" (W, X, Y, Z) in the lab file'
        )
    audio = open_audio([path], sample_rate=SAMPLE_RATE, ambisonics=lab.ambisonics)
    try:
        response = _from_response(audio) if lab.response else _from_recording(audio)
        response = _facing_the_speaker(_balanced(response))
    except UserError as error:
        raise UserError(f"{path} {error}") from error

    direct = response[0, : _BEFORE + _AFTER] * _window(_BEFORE + _AFTER, _BEFORE // 2, _AFTER // 2)
    speaker = np.fft.rfft(np.roll(np.pad(direct, (0, PERIOD - len(direct))), -_BEFORE))
    trusted = slice(*np.searchsorted(FREQUENCIES, _TRUSTED))
    level = np.sqrt(np.mean(np.abs(speaker[trusted]) ** 2))
    response[:, : len(direct)] -= np.outer(pick_up(np.array([-1.0, 0, 0])), direct)
    flight = lab.distance / mean_speed(lab) * SAMPLE_RATE
    rest = _delayed(response / level / lab.distance, flight - _BEFORE)
    # The decay is fitted from 20 ms after the direct sound to before the response is faded out, or
    # a recording's next sweep arrives. The power goes on from there at that rate.
    first, end = round(flight) + 2 * _TEN_MS, round(flight) + int(0.8 * response.shape[1])
    decay = _decay(rest[0, first:end][: 20 * _TEN_MS])
    power = envelope(rest[0])[:, : end - _TEN_MS]
    later = power[:, -1:] * np.exp(-2 * decay * np.arange(4 * PERIOD) / SAMPLE_RATE)
    power = np.hstack([power, later])
    if lab.recording:  # which also holds the tails of all earlier sweeps
        power *= -np.expm1(-2 * decay * PERIOD / SAMPLE_RATE)
    reflectance = np.full(len(FREQUENCIES), np.exp(-decay / mean_speed(lab) * free_path(lab)))
    return Room(speaker / level, reflectance, (), rest, power)


def _from_response(audio: Audio) -> Array:
    """From `_BEFORE` its direct sound until it sinks into its noise."""
    samples = audio.read(0, min(audio.samples, _MOST_SECONDS * SAMPLE_RATE)).astype(float)
    if not np.isfinite(samples).all() or not samples.any():
        raise UserError("is silent, or holds NaN")
    samples = np.pad(samples - np.median(samples, axis=1, keepdims=True), ((0, 0), (_BEFORE, 0)))
    power = np.sum(samples**2, axis=0)
    onset = np.argmax(power > power.max() / 10)  # a reflection may be louder than the direct sound
    start = onset + power[onset : onset + _BEFORE // 2].argmax() - _BEFORE
    heard = np.trim_zeros(power[start:], "b")[: int(LONGEST * SAMPLE_RATE)]
    if len(heard) < 10 * _TEN_MS:
        raise UserError("ends within 0.1 s of its direct sound, so it holds no room's decay")
    smooth = uniform_filter1d(heard, 2 * _TEN_MS)
    floor = np.median(smooth[-len(smooth) // 10 :])
    if smooth[: 5 * _TEN_MS].mean() < 3 * np.mean(heard[len(heard) // 2 :]):
        raise UserError(
            "does not die away as an impulse response does. If it is the probe, call it `recording`"
        )
    length = max(int(np.argmax(smooth < max(2 * floor, 1e-7 * smooth.max()))), 10 * _TEN_MS)
    return np.asarray(
        samples[:, start : start + length] * _window(length, _BEFORE // 2, length // 5)
    )


def _from_recording(audio: Audio) -> Array:
    """One period of the response, from `_BEFORE` its direct sound: the mean over the recording."""
    count = min(audio.samples, _MOST_SECONDS * SAMPLE_RATE) // ROW * ROW
    samples = audio.read((audio.samples - count) // 2, count)
    if not np.isfinite(samples).all():
        raise UserError("holds NaN")
    steady = hears_probe(samples)
    if len(steady) > 2:  # so that no row is taken in which the probe starts or stops
        steady[1:-1] &= steady[:-2] & steady[2:]
    if not steady.any():
        raise UserError(
            "holds no probe: record `soundmhpe probe` for a few seconds. "
            "If it is an impulse response, call it `response`"
        )
    rows = aligned(samples).mean(axis=0)[steady]
    # Each row is aligned with the first, in time and sign, by all of its sound.
    finer = 32
    agreement = np.fft.irfft(np.sum(rows * rows[0].conj(), axis=1), finer * PERIOD)
    lags = np.abs(agreement).argmax(axis=1)
    turns = np.exp(2j * np.pi * np.outer(lags / finer, np.fft.rfftfreq(PERIOD)))
    turns *= np.sign(agreement[np.arange(len(rows)), lags])[:, None]
    mean = np.mean(rows * turns[:, None], axis=0) * np.abs(pulse_spectrum())
    return np.roll(np.fft.irfft(mean), _BEFORE, axis=1)


def _balanced(response: Array) -> Array:
    """With Y, Z and X together as loud as W, as they are in any field of plane waves."""
    powers = np.sum(_trusted(response) ** 2, axis=1)
    if powers.min() < 1e-3 * powers.max():
        raise UserError(f"has nearly no sound in its channel {'WYZX'[powers.argmin()]}")
    return np.vstack([response[:1], response[1:] * np.sqrt(powers[0] / powers[1:].sum())])


def _facing_the_speaker(response: Array) -> Array:
    """Turned about z, and then tilted, until the direct sound comes from −x."""
    direct = _trusted(response)[:, _BEFORE // 2 : _BEFORE + _BEFORE // 2]
    x, y, z = direct[XYZ] @ direct[0]
    angles = np.pi - np.arctan2(y, x), -np.arctan2(z, np.hypot(x, y))
    turn = Rotation.from_euler("zy", angles).as_matrix()[np.ix_(YZX, YZX)]
    return np.vstack([response[:1], turn @ response[1:]])


def _trusted(response: Array) -> Array:
    band = butter(2, _TRUSTED, "bandpass", fs=SAMPLE_RATE, output="sos")
    return np.asarray(sosfiltfilt(band, response, padtype="constant"))


def _decay(reverberation: Array) -> float:
    """Of pressure, per second, from 500 Hz to 2 kHz; within what rooms have."""
    power = band_powers(reverberation)[3:6].sum(axis=0)
    blocks = power[: len(power) // _TEN_MS * _TEN_MS].reshape(-1, _TEN_MS).mean(axis=1)
    slope = np.polyfit(np.arange(len(blocks)) * _TEN_MS / SAMPLE_RATE, np.log(blocks + 1e-30), 1)[0]
    return float(np.clip(-slope / 2, 3 * np.log(10) / LONGEST, 3 * np.log(10) / 0.1))


def _delayed(signals: Array, samples: float) -> Array:
    size = signals.shape[1] + int(samples) + _TEN_MS
    turns = np.exp(-2j * np.pi * np.fft.rfftfreq(size) * samples)
    return np.fft.irfft(np.fft.rfft(signals, size) * turns, size)


def _window(length: int, rise: int, fall: int) -> Array:
    at = np.arange(length, dtype=float)
    return smoothstep(at / rise) * smoothstep(at[::-1] / fall)
