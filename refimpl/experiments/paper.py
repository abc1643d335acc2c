"""The paper's tables: which variants each compares, and the figures that it reports on AMP.

The figures are second-hand, from the authors' project page and a public digest of the paper.
"""

from typing import NamedTuple


class Reported(NamedTuple):
    mpjpe_mm: float
    pa_mpjpe_mm: float | None = None
    pckh: float | None = None


REPORTED = {
    "soundmhpe": Reported(106.5, 65.0, 0.43),
    "shibata": Reported(121.7, 71.5, 0.36),
    "yan": Reported(119.9, 69.7, 0.36),
    "no-ame": Reported(115.2, 67.5, 0.38),
    "no-tpd": Reported(116.5, 69.0, 0.38),
    "standard-encoder": Reported(111.7, 65.1, 0.40),
    "standard-decoder": Reported(114.4, 67.9, 0.39),
    "windows-quarter": Reported(118.5, 69.6, 0.37),
    "windows-half": Reported(117.0, 68.9, 0.37),
    "windows-two": Reported(114.5, 67.9, 0.38),
}
REPORTED_BY_PEOPLE = {
    ("soundmhpe", 1): Reported(95.0),
    ("soundmhpe", 3): Reported(111.2),
    ("shibata", 1): Reported(111.3),
    ("shibata", 3): Reported(124.5),
    ("yan", 1): Reported(108.7),
    ("yan", 3): Reported(122.4),
}
# Each table's title, and the variants that it sets against the full model.
TABLES = {
    "comparison": ("Comparison with the baselines", ("shibata", "yan")),
    "components": ("Components", ("no-ame", "no-tpd")),
    "attention": ("Attention", ("standard-encoder", "standard-decoder")),
    "windows": ("STFT windows", ("windows-quarter", "windows-half", "windows-two")),
}
