"""What a comparison found for one array."""

from dataclasses import dataclass, field

from .catalogue import CATALOGUE, CHOICE
from .conventions import OURS
from .departures import Departure

AGREES = "agrees"
DIFFERS = "differs"
FOLLOWS = "follows"  # it differs, and depends on a stage that was found to differ
INVALID = "invalid"  # NaN, a wrong shape, an unknown name or a changed input
TOO_COARSE = "too coarse"  # within a tolerance too wide to mean anything
NOT_CHECKED = "not checked"


@dataclass(frozen=True)
class Cause:
    name: str  # as it is declared, such as "mel_scale=htk"
    meaning: str
    contradicts: str  # "paper", "second-hand" or "choice"
    fix: str

    @classmethod
    def of(cls, departure: Departure) -> "Cause":
        entry, setting = CATALOGUE[departure.setting], departure.setting
        if departure.value == getattr(OURS, setting):
            fix = f"Do as declared, or do not declare {setting}."
            return cls(str(departure), f"{setting} is as ours", CHOICE, fix)
        meaning = entry.others.get(departure.value, f"{setting} is {departure.value}")
        return cls(str(departure), meaning, entry.source, entry.fix)


@dataclass
class Check:
    """One array. `error` and `tolerance` are root mean squares, relative to that of ours."""

    name: str
    status: str
    precision: str | None = None
    error: float | None = None
    tolerance: float | None = None
    stages: list[str] = field(default_factory=list)  # that were run to get it from given arrays
    causes: list[Cause] = field(default_factory=list)  # together they reproduce it
    possible: list[list[Cause]] = field(default_factory=list)  # these would fit too
    follows: list[str] = field(default_factory=list)  # the arrays where its fault was found
    notes: list[str] = field(default_factory=list)
