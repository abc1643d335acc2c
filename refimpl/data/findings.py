"""What is wrong with a take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...autograd import Array

SHORTEST = 1.0  # seconds between two blemishes that are worth keeping


class Finding(NamedTuple):
    """A fault stops a run. Anything else is a blemish, whose `spans` are left out."""

    kind: str  # as `accept` names it in the manifest, if it can be accepted
    text: str  # the cause, and for a fault the remedy
    is_fault: bool = True
    spans: Sequence[Sequence[float]] = ()  # (start, stop) in seconds into the audio


def blemish(kind: str, cause: str, remedy: str, spans: Array, seconds: float) -> Finding:
    """In a take of `seconds`. If it spoils over half of them, it is a fault."""
    apart = spans[1:, 0] - spans[:-1, 1] >= SHORTEST
    spans = np.stack([spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]], axis=1)
    spoilt = float(np.diff(spans).sum())
    if spoilt > seconds / 2:
        return Finding(kind, f"{cause}, which is most of the take. {remedy}")
    return Finding(kind, f"{cause}; {spoilt:.1f} s are left out", False, spans.tolist())


def when(spans: Array) -> str:
    """The first few of (start, stop) in seconds.

    >>> when(np.array([[1, 1.05], [60, 62.5]]))
    'at 1.0 s, from 60.0 to 62.5 s'
    """
    words = [
        f"at {start:.1f} s" if stop - start < 0.15 else f"from {start:.1f} to {stop:.1f} s"
        for start, stop in spans[:3]
    ]
    return ", ".join(words) + (f" and {len(spans) - 3} more times" if len(spans) > 3 else "")
