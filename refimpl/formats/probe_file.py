"""The probe as a file to play."""

import math
from pathlib import Path

import numpy as np
import soundfile

from ..errors import UserError
from ..features.probe import PAUSE, start_mark, sweep
from ..files import destination, require_space
from ..recording import PERIOD, SAMPLE_RATE

LONGEST = 240  # minutes, which a WAV file can hold


def write_probe(
    path: Path, *, minutes: float, level: float = -6.0, overwrite: bool = False
) -> None:
    """A mono WAV or FLAC file with `minutes` of sweeps, peaking at `level` dB of full scale."""
    if not 0 < minutes <= LONGEST:
        raise UserError(f"minutes must be above 0 and at most {LONGEST}, not {minutes:g}")
    if not -60 <= level <= 0:
        raise UserError(f"the level must be from -60 to 0 dB, not {level:g}")
    gain, sweeps = 10 ** (level / 20), math.ceil(minutes * 60 * SAMPLE_RATE / PERIOD)
    # A tone is far louder to the ear than a sweep that is silent half the time.
    mark = np.pad(gain / 2 * start_mark(SAMPLE_RATE), round(PAUSE * SAMPLE_RATE))
    with destination(path, (".wav", ".flac"), overwrite=overwrite) as temporary:
        require_space(path.parent, 3 * sweeps * PERIOD)
        try:
            with soundfile.SoundFile(temporary, "w", SAMPLE_RATE, 1, "PCM_24") as file:
                for part in (mark, *[gain * sweep()] * sweeps, mark[::-1]):
                    file.write(part)
        except soundfile.LibsndfileError as error:
            raise UserError(f"cannot write {path}: {error.error_string}") from error
