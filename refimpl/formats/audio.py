"""A take's audio as AmbiX at the model's rate, whatever files the recorder left."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..recording import CHANNELS
from .resampling import resampled
from .sound_file import A_FORMAT, SoundFile, open_sound_file

# Which of a file's channels are W, Y, Z and X, and W's gain: FuMa holds W, X, Y, Z, W 3 dB down.
TO_AMBIX = {"ambix": ([0, 1, 2, 3], 1.0), "fuma": ([0, 2, 3, 1], 2**0.5)}
RATES = (8_000, 768_000)  # that can be resampled

_READ_AHEAD = 57_000  # samples: about as many as the resampler filters at once


@dataclass(frozen=True)
class Audio:
    """Checked files. None is held open, so threads may share this."""

    files: tuple[SoundFile, ...]
    sample_rate: int
    ambisonics: str  # of the files: a key of TO_AMBIX
    one_per_channel: bool = False  # the files are mono and simultaneous, not consecutive

    @property
    def recorded_rate(self) -> int:
        return self.files[0].rate

    @property
    def samples(self) -> int:
        """At `sample_rate`."""
        parts = self.files[:1] if self.one_per_channel else self.files
        return sum(file.samples for file in parts) * self.sample_rate // self.recorded_rate

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    def blocks(self, size: int, *, channels: int | None = None) -> Iterator[Array]:
        """All of it as float32 AmbiX (4, `size`), in constant memory. The last may be shorter."""
        step = size * max(_READ_AHEAD // size, 1)
        for start in range(0, self.samples, step):
            audio = self.read(start, min(step, self.samples - start), channels=channels)
            for first in range(0, audio.shape[1], size):
                yield audio[:, first : first + size]

    def read(self, start: int, count: int, *, channels: int | None = None) -> Array:
        """float32 AmbiX (4, `count`) from sample `start`, or only its first `channels`."""

        def ambix(start: int, count: int) -> Array:
            audio = self.as_recorded(start, count)
            if self.ambisonics == "ambix":
                return audio[:channels]
            order, gain = TO_AMBIX[self.ambisonics]
            audio = audio[order[:channels]]
            audio[0] *= gain
            return audio

        if self.recorded_rate == self.sample_rate:
            return ambix(start, count)
        return resampled(ambix, self.recorded_rate, self.sample_rate, start, count)

    def as_recorded(self, start: int, count: int) -> Array:
        """The files' own float32 (channels, `count`), with zeros before and after them."""
        if self.one_per_channel:
            return np.concatenate([_joined([file], start, count) for file in self.files])
        return _joined(self.files, start, count)


def _joined(parts: Sequence[SoundFile], start: int, count: int) -> Array:
    audio = np.zeros((count, parts[0].channels), np.float32)
    for file in parts:
        first, last = max(start, 0), min(start + count, file.samples)
        if first < last:
            file.read(first, audio[first - start : last - start])
        start -= file.samples
    return audio.T


def open_audio(
    paths: Sequence[Path],
    *,
    sample_rate: int,
    ambisonics: str | None = None,
    unlabelled: str | None = None,
    channels: int = CHANNELS,
    one_per_channel: bool = False,
) -> Audio:
    """One take's files: the parts that the recorder split it into, or else `one_per_channel`.

    Four channels are in the convention `ambisonics` ("ambix" or "fuma"); without that, in the one
    that the recorder noted; without that, in `unlabelled`; without that, they are refused. Any
    other number of `channels` is read as it is. Only headers are read here.
    """
    if not paths:
        raise UserError("a take needs at least one audio file")
    if unknown := {ambisonics, unlabelled} - {None, *TO_AMBIX}:
        raise UserError(f"ambisonics must be {' or '.join(TO_AMBIX)}, not {unknown.pop()!r}")
    files = tuple(open_sound_file(Path(path)) for path in paths)
    if len({file.path.resolve() for file in files}) < len(files):
        raise UserError(f"a part of the take is given twice: {', '.join(map(str, paths))}")
    shapes = [(file.channels, file.samples) for file in files]
    if one_per_channel and shapes != [(1, files[0].samples)] * channels:
        raise UserError(
            f"channels must be {channels} mono files of one length, but are: "
            + "; ".join(f"{f.path}, {f.channels} × {f.samples:,} samples" for f in files)
        )
    kinds = []
    for file in files:
        if file.channels != channels and not one_per_channel:
            hint = ". In a manifest, mono files go under `channels`" * (file.channels == 1)
            raise UserError(
                f"{file.path} must have {channels} channels, but has {file.channels}{hint}"
            )
        if file.rate != sample_rate and not RATES[0] <= file.rate <= RATES[1]:
            raise UserError(f"{file.path} claims {file.rate:,} Hz, which is no recorder's rate")
        convention = "ambix" if channels != 4 else ambisonics or _convention(file, unlabelled)
        kinds.append(f"{convention} at {file.rate} Hz")
        if kinds[-1] != kinds[0]:
            raise UserError(
                f"{files[0].path} is {kinds[0]} and {file.path} is {kinds[-1]}, "
                "so they are not parts of one take"
            )
    return Audio(files, sample_rate, convention, one_per_channel)


def _convention(file: SoundFile, unlabelled: str | None) -> str:
    if file.noted == A_FORMAT:
        raise UserError(
            f"{file.path} is raw A-format, says its metadata: convert it to AmbiX with the "
            'microphone\'s software. If that was done, write ambisonics = "ambix" under its '
            "[[take]] in the manifest, or give predict or view --ambisonics ambix"
        )
    if convention := file.noted or unlabelled:
        return convention
    raise UserError(
        f"{file.path} does not say in which order its channels are. Write "
        'ambisonics = "ambix" (W, Y, Z, X) or "fuma" (W, X, Y, Z) in the manifest, '
        "or give predict or view --ambisonics ambix or --ambisonics fuma"
    )
