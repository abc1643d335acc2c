"""The events in a take's audio: claps, and the marks at the probe's start and end."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.signal only when it is used
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from ...autograd import Array
from ..features import probe
from ..formats.audio import Audio
from ..formats.stretches import stretches
from ..recording import PERIOD, SAMPLE_RATE
from .clock import QUICKEST, spaced

RATE = 12_000  # claps and marks lie below 4 kHz
REPEAT = PERIOD * RATE // SAMPLE_RATE  # the probe's period at this rate
BLOCK = 4 * REPEAT  # over which the room and the people in it hardly change
SETTLING = 0.5  # seconds for the probe's reverberation to build up

_TAPS = 7  # of the filter that makes up for the player's clock, a fraction of a sample a period
_MILLISECOND = RATE // 1000
_CLAP_RISE = 6.0  # times the highest power in the period before
_LEAK = 1e-3  # of the probe's power, which may come and go in what is left of it
_MARK_CORRELATION = 0.15  # other sounds reach 0.12; a mark in the simulated room, 0.45


class AudioEvents(NamedTuple):
    """Times are seconds into the audio."""

    claps: Array = np.empty(0)  # and whatever else is as sudden
    loudness: Array = np.empty(0)  # of each, as power
    start: float | None = None  # when the probe is steady after its start mark, if there is one
    stop: float | None = None  # when it stops before its end mark


def find_events(audio: Audio) -> AudioEvents:
    sound = omnidirectional(audio)
    residual = cancel_probe(sound)
    rising = probe.start_mark(RATE).astype(np.float32)
    starts, ends = (find_mark(sound, mark) for mark in (rising, rising[::-1]))

    # The ends of a mark and of the sweeping are as sudden as a clap.
    claps = find_claps(sound, residual)
    reach = probe.MARK / 2 + probe.PAUSE + BLOCK / RATE
    for mark in (*starts, *ends):
        claps = claps[np.abs(claps - (mark + probe.MARK / 2)) > reach]
    loudness = maximum_filter1d(_power(residual), 21)[(claps * 1000).astype(int)]

    # The probe may have been played more than once: the longest playing counts.
    bounds = sorted([(0, ""), *((t, "start") for t in starts), *((t, "end") for t in ends)])
    spans = pairwise([*bounds, (audio.seconds, "")])
    playings = [(a, b) for a, b in spans if a[1] == "start" or b[1] == "end"]
    if not playings:
        return AudioEvents(claps, loudness)
    (began, first), (ended, last) = max(playings, key=lambda span: span[1][0] - span[0][0])
    start = began + probe.MARK + probe.PAUSE + SETTLING if first else None
    return AudioEvents(claps, loudness, start, ended - probe.PAUSE if last else None)


def omnidirectional(audio: Audio) -> Array:
    """W at `RATE`, without rumble and hiss: 3 MB a minute."""
    low = replace(audio, sample_rate=RATE)
    band = scipy.signal.butter(4, probe.MARK_BAND, "bandpass", fs=RATE, output="sos")
    sound, state, at = np.zeros(low.samples, np.float32), np.zeros((len(band), 2)), 0
    for [block] in low.blocks(14 * BLOCK, channels=1):
        sound[at : at + len(block)], state = scipy.signal.sosfilt(band, block, zi=state)
        at += len(block)
    return sound


def cancel_probe(sound: Array) -> Array:
    """What is left when each block is predicted from one period earlier.

    The sweep and all its echoes repeat, so this takes out the probe and leaves what is new.
    """
    lag = REPEAT + _TAPS // 2
    earlier = sliding_window_view(np.pad(sound, (lag, _TAPS)), _TAPS)
    residual = sound.copy()
    for start in range(lag, len(sound), BLOCK):
        now = sound[start : start + BLOCK].astype(np.float64)
        before = earlier[start : start + len(now)].astype(np.float64)
        change = uniform_filter1d((now - before[:, _TAPS // 2]) ** 2, 10 * _MILLISECOND)
        weighted = before.T / (change.clip(np.median(change)) + 1e-12)  # to ignore claps
        taps = np.linalg.lstsq(weighted @ before, weighted @ now, rcond=1e-6)[0]
        residual[start : start + BLOCK] = now - before @ taps
    return residual


def find_claps(sound: Array, residual: Array) -> Array:
    """Where the residual rises above all that came in the last period, so that no echo counts."""
    power = _power(residual)
    lookback, attack = 121, 4  # ms
    if len(power) <= lookback + attack:
        return np.empty(0)
    highest = maximum_filter1d(power + _LEAK * _power(sound), lookback, origin=lookback // 2)
    onsets = power[attack:] > _CLAP_RISE * highest[:-attack] + 1e-12
    onsets[:lookback] = False
    # A rustle just before a clap must not be taken for its beginning.
    soon, around = (maximum_filter1d(power, n)[attack:] for n in (21, round(2000 * QUICKEST) + 1))
    onsets &= soon > around / _CLAP_RISE
    return spaced((stretches(onsets)[:, 0] + attack + 0.5) / 1000)


def _power(sound: Array) -> Array:
    """In each millisecond."""
    pieces = sound[: len(sound) - len(sound) % _MILLISECOND].reshape(-1, _MILLISECOND)
    power: Array = np.einsum("ij,ij->i", pieces, pieces)
    return power


def find_mark(sound: Array, mark: Array) -> list[float]:
    """When `mark` begins: the peaks of its normalised correlation with `sound`."""
    size, step = len(mark), 2**18 - 2 * len(mark)
    peaks: list[tuple[float, float]] = []
    for start in range(0, len(sound) - size, step):
        piece = sound[start : start + step + size - 1]
        match = scipy.signal.fftconvolve(piece, mark[::-1], "valid")
        power = uniform_filter1d(np.square(piece, dtype=np.float64), size, origin=-(size // 2))
        scale = np.sqrt((power[: len(match)] + 1e-6 * power.max()) * size * (mark @ mark))
        correlation = np.abs(match) / (scale + 1e-12)
        at = np.flatnonzero(correlation > _MARK_CORRELATION)
        peaks += zip(correlation[at].tolist(), ((start + at) / RATE).tolist(), strict=True)
    times: list[float] = []
    for _, time in sorted(peaks, reverse=True):
        if all(abs(time - other) > probe.MARK for other in times):  # not one of its echoes
            times.append(time)
    return sorted(times)
