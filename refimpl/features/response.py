"""The room's response, as the probe reveals it in each stretch of 4L samples."""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from ...autograd import Array
from ..recording import PERIOD, SAMPLES_PER_FRAME
from .probe import FREQUENCIES, sweep_spectrum
from .tones import without_tones

ROW = 4 * SAMPLES_PER_FRAME  # samples: two periods, and some to spare
RADIANS = np.linspace(0, np.pi, PERIOD // 2 + 1, dtype=np.float32)  # a sample, in each FFT bin
TINY = 1e-20  # avoids dividing by zero

_HEARD = slice(24, 1048)  # bins: 280 Hz to 12 kHz, which any speaker and recorder pass
_QUIET = slice(16, 512)  # taps before the direct sound, in which only reverberation is heard
_PROBE_STRENGTH = 8  # noise and music stay below 7; in the default lab the probe has over 40
_UNSWEEP = sweep_spectrum().conj().astype(np.complex64)
_FADE_IN = np.sin(np.linspace(0, np.pi / 2, ROW - 2 * PERIOD, dtype=np.float32)) ** 2
_TIMED = 700  # bins, up to 8 kHz, by which the direct sound is timed
_PASSBAND = np.interp(FREQUENCIES, [100, 160, 15_000, 17_000], [0, 1, 1, 0]).astype(np.float32)
_CENTRES = [400, 1200, 2500, 4500, 7000, 10_000, 13_000, 16_000]  # Hz
_SPREAD = np.array(
    [np.interp(FREQUENCIES, _CENTRES, one) for one in np.eye(len(_CENTRES))], np.float32
)
_BANDS = _SPREAD * _PASSBAND


def rows_of(audio: Array) -> Array:
    """(..., channels, samples) to float32 (..., rows, channels, `ROW`)."""
    count = audio.shape[-1] // ROW
    rows = np.asarray(audio[..., : count * ROW], np.float32)
    return rows.reshape(*audio.shape[:-1], count, ROW).swapaxes(-2, -3)


def two_periods(rows: Array) -> tuple[Array, Array]:
    """The frequency response in each half of a row, the later corrected for the clocks' drift."""
    earlier, later = _response(rows[..., :-PERIOD]), _response(rows[..., PERIOD:])
    later *= _advance(-_slip(earlier, later))
    return earlier, later


def hears_probe(audio: Array) -> Array:
    """For each row of (..., channels, samples): whether undoing the sweep leaves a sharp arrival.

    It must be there in both periods. The spectra are made white first, so that neither level nor
    colour nor a loud tone matters.
    """
    return _probe_strength(audio) > _PROBE_STRENGTH


def _probe_strength(audio: Array) -> Array:
    rows = rows_of(audio)
    periods = np.stack([rows[..., :PERIOD], rows[..., PERIOD : 2 * PERIOD]])
    spectra = (scipy.fft.rfft(periods) * _UNSWEEP)[..., _HEARD]
    bins = spectra.shape[-1]
    white = spectra / np.sqrt(np.sum(np.abs(spectra) ** 2, -2, keepdims=True) + TINY)
    power = 4 * bins * np.sum(np.abs(scipy.fft.ifft(white, 2 * bins)) ** 2, -2)  # 1 on average
    # Undoing the sweep spreads a click in time, so dividing by the local mean removes it.
    power /= np.maximum(uniform_filter1d(power, bins // 4, mode="wrap"), 1)
    return np.asarray(power.min(0).max(-1))


def direct_sound(power: Array) -> Array:
    """The tap that stands out most from those before it. Behind a body it is not the loudest."""
    wrapped = np.concatenate([power[..., -_QUIET.stop :], power], -1)
    total = np.cumsum(wrapped, -1)
    before = total[..., _QUIET.stop - _QUIET.start : -_QUIET.start] - total[..., :PERIOD]
    tap: Array = np.argmax(power / (before + TINY), -1, keepdims=True)
    return tap


def aligned(audio: Array) -> Array:
    """(2, ..., rows, channels, bins): `two_periods` without tones, the direct sound at time 0."""
    halves = np.stack(two_periods(without_tones(rows_of(audio))))
    power = np.abs(scipy.fft.ifft(halves[0, ..., :1, :_TIMED], PERIOD)) ** 2
    tap = direct_sound(power)
    before, at, after = (np.take_along_axis(power, (tap + i) % PERIOD, -1) for i in (-1, 0, 1))
    fraction = np.clip((after - before) / (2 * np.abs(2 * at - before - after) + TINY), -3, 3)
    return np.asarray(halves * _advance(tap.astype(np.float32) + fraction))


def responses(audio: Array) -> Array:
    """`aligned`, and made flat in broad bands, so that no gain or filter on the way matters."""
    halves = aligned(audio)
    power = np.sum(halves.real**2 + halves.imag**2, axis=(0, -2))[..., None, :]
    level = np.log(power @ (_BANDS / _BANDS.sum(1, keepdims=True)).T + TINY)
    return np.asarray(halves * (_PASSBAND * np.exp(-level @ _SPREAD / 2)))


def _advance(samples: Array) -> Array:
    angles = RADIANS * samples
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))


def _response(sound: Array) -> Array:
    """The room's frequency response, from a period whose surplus is faded into its beginning."""
    period, surplus = sound[..., :PERIOD].copy(), sound[..., PERIOD:]
    beginning = period[..., : len(_FADE_IN)]
    beginning[...] = surplus + _FADE_IN * (beginning - surplus)
    response: Array = scipy.fft.rfft(period) * _UNSWEEP
    return response


def _slip(earlier: Array, later: Array) -> Array:
    """The samples that the player's clock gains on the recorder's in one period."""
    cross = np.sum(later * earlier.conj(), -2, keepdims=True)
    slip = np.zeros((*cross.shape[:-1], 1), np.float32)
    for bins in (PERIOD // 16, None):  # the bass first: its phase wraps only past 1,900 ppm
        radians = RADIANS[:bins]
        left = cross[..., :bins] * _advance(-slip)[..., :bins]
        weights = np.abs(left) * radians
        slope = np.vecdot(weights, np.angle(left)) / (np.vecdot(weights, radians) + TINY)
        slip += slope[..., None]
    return slip
