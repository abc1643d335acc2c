"""Times as a finding gives them."""

from ....autograd import Array


def when(spans: Array) -> str:
    """The first few of (start, stop) in seconds.

    >>> import numpy as np
    >>> when(np.array([[1, 1.05], [60, 62.5]]))
    'at 1.0 s, from 60.0 to 62.5 s'
    """
    words = [
        f"at {start:.1f} s" if stop - start < 0.15 else f"from {start:.1f} to {stop:.1f} s"
        for start, stop in spans[:3]
    ]
    return ", ".join(words) + (f" and {len(spans) - 3} more times" if len(spans) > 3 else "")
