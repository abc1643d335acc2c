"""Short names for what a take holds, whatever its files are called and whatever their format.

Checkpoints keep these, so the way they are made must not change.
"""

import hashlib

import numpy as np

from ...autograd import Array
from ..formats.audio import Audio


def of_people(poses: Array) -> list[str]:
    """One for each person who is seen in (frames, people, joints, 3): some frames, in mm."""
    fingerprints = []
    for person in poses.swapaxes(0, 1):
        if len(seen := np.flatnonzero(~np.isnan(person[..., 0]).all(axis=1))):
            fingerprints.append(_hashed(person[seen[:: len(seen) // 16 + 1]], 1000))
    return fingerprints


def of_audio(audio: Audio) -> list[str]:
    """Some samples from the middle of W, at 24 bits, unless they are silence."""
    samples = audio.as_recorded(int(audio.seconds * audio.recorded_rate) // 2, 4096)[0]
    return [_hashed(samples, 2**23)] if np.ptp(samples) else []


def _hashed(values: Array, scale: int) -> str:
    whole = np.rint(np.where(np.isnan(values), 0, values).astype("<f8") * scale) + 0  # no −0
    return hashlib.sha256(whole.tobytes()).hexdigest()[:14]
