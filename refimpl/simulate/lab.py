"""A lab: the room, the rig, the noise, and what varies from take to take.

x runs from the speakers to the microphone, y to the left of that, z up. The origin is on the floor
halfway between them.
"""

import os
from dataclasses import dataclass, fields, replace
from typing import Literal, cast

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..schema import parse

# The least and the most of each number.
LIMITS = {
    "size": (2, 60),
    "origin": (0, 60),
    "rt60": (0.1, 3),
    "absorption_slope": (0, 0.5),
    "humidity": (10, 100),
    "seed": (0, 2**32),
    "distance": (1, 12),
    "height": (0.2, 3),
    "speaker_spacing": (0, 3),
    "directivity": (0, 15),
    "passband": (1, 1_000_000),
    "temperature": (0, 40),
    "level": (-40, 10),
    "snr": (0, 120),
    "noise_slope": (0, 2),
    "hum": (0, 1),
    "hum_snr": (0, 120),
    "microphone_shift": (0, 0.05),
    "microphone_turn": (0, 45),
    "empty": (0, 0.9),
    "still": (0, 1),
}
RANGES = ("passband", "temperature", "level", "snr", "noise_slope", "hum_snr")
_PAPERS_ORIGIN = (4.8 / 9.54, 2.65 / 5.75)  # as shares of the floor
_PEOPLE = (1.0, 1.3)  # metres that they need on either side of the origin
_PARTITIONS = (2.3, 2.1)  # and that the partitions need


@dataclass(frozen=True)
class Lab:
    """The defaults are the paper's room and rig. A take draws evenly from each (least, most).

    >>> Lab(size=(6, 4, 2.5), rt60=0.3).microphone.tolist()
    [1.0, 0.0, 1.0]
    """

    size: tuple[float, float, float] = (9.54, 5.75, 3.0)  # metres
    origin: tuple[float, float] | None = None  # from the walls at −x and −y; None as in the paper
    rt60: float = 0.45  # seconds, at 1 kHz
    absorption_slope: float = 0.15  # the walls' loss in dB grows as the frequency to this power
    air: bool = True  # whether it absorbs sound
    humidity: float = 50.0  # per cent
    partitions: bool = False  # those of the unseen room
    seed: int = 0  # of the diffuse sound

    response: str | None = None  # the empty room's impulse response, in place of a computed one
    recording: str | None = None  # or the probe, recorded in the empty room
    ambisonics: Literal["ambix", "fuma"] | None = None  # if that file does not say

    distance: float = 2.0  # from the speakers to the microphone
    height: float = 1.0  # of both
    speaker_spacing: float = 0.5  # 0 for one speaker, which is what a measured room has
    # The speakers' index in dB at 250 Hz, 1, 4 and 16 kHz.
    directivity: tuple[float, float, float, float] = (1.0, 4.4, 6.7, 10.0)
    passband: tuple[float, float] = (60.0, 20_000.0)  # Hz, with second-order roll-offs

    body_reflections: bool = True  # bodies shadow the first reflections, and have floor images
    body_reverberation: bool = True  # bodies change the reverberation

    temperature: tuple[float, float] = (18.0, 22.0)  # °C
    level: tuple[float, float] = (-6.0, 6.0)  # dB
    snr: tuple[float, float] = (20.0, 35.0)  # dB
    noise_slope: tuple[float, float] = (0.0, 1.0)  # 0 is white, 1 pink
    hum: float = 0.25  # the share of takes with mains hum
    hum_snr: tuple[float, float] = (10.0, 35.0)  # dB
    microphone_shift: float = 0.01  # metres, at most
    microphone_turn: float = 2.0  # degrees, at most
    empty: float = 0.05  # the share of takes with nobody in them
    still: float = 0.1  # the share of the time for which a person keeps quite still

    def __post_init__(self) -> None:
        for field in fields(self):  # lists become tuples, so that a lab can be hashed
            value = getattr(self, field.name)
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            if isinstance(value, tuple | list | np.ndarray):
                value = [x.item() if isinstance(x, np.generic) else x for x in value]
            value = value.item() if isinstance(value, np.generic) else value
            object.__setattr__(self, field.name, parse(cast(type, field.type), value, field.name))
        for name, (least, most) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not least <= np.min(value) <= np.max(value) <= most:
                raise UserError(f"{name} must be from {least:,} to {most:,}, not {value}")
            if name in RANGES and np.diff(value) < 0:
                raise UserError(f"{name} must give the lesser value first, not {value}")
        if self.passband[1] < 4 * self.passband[0]:
            raise UserError(f"passband must span two octaves or more, not {self.passband}")
        if self.response and self.recording:
            raise UserError("give a response or a recording, not both")
        if self.ambisonics and not self.measured:
            raise UserError("ambisonics describes a response or a recording, and there is none")
        if self.partitions and self.measured:
            raise UserError("partitions cannot be put into a measured room")
        if self.partitions and self.distance > 4:
            raise UserError("a partition would block the direct sound at a distance above 4 m")
        spare = np.minimum(-self.corner, self.corner + self.size)[:2]
        needs: dict[str, Array | tuple[float, float]] = {
            "this distance and speaker_spacing": np.abs(self.speakers[0, :2]) + 0.1,
            "people": _PEOPLE,
            "the partitions": _PARTITIONS if self.partitions else (0, 0),
        }
        for what, needed in needs.items():
            if (spare < needed).any():
                raise UserError(
                    f"size and origin leave {spare[0]:.2f} m by {spare[1]:.2f} m on a side of the "
                    f"origin, and {what} need {needed[0]:.2f} m by {needed[1]:.2f} m"
                )
        if self.height > self.size[2] - 0.1:
            raise UserError(f"a height of {self.height} m does not fit in a size of {self.size}")

    @property
    def measured(self) -> str | None:
        return self.response or self.recording

    @property
    def corner(self) -> Array:
        """The room's, where x, y and z are least."""
        return -np.array([*(self.origin or np.multiply(self.size[:2], _PAPERS_ORIGIN)), 0.0])

    @property
    def volume(self) -> float:
        return float(np.prod(self.size))

    @property
    def speakers(self) -> Array:
        """(speakers, 3)."""
        across = (-0.5, 0.5) if self.speaker_spacing and not self.measured else (0,)
        return np.array(
            [[-self.distance / 2, y * self.speaker_spacing, self.height] for y in across], float
        )

    @property
    def microphone(self) -> Array:
        return np.array([self.distance / 2, 0, self.height], float)


DEFAULT_LAB = Lab()
LABS = {
    "default": DEFAULT_LAB,
    "ideal": replace(
        DEFAULT_LAB,
        absorption_slope=0.0,
        air=False,
        directivity=(0.0, 0.0, 0.0, 0.0),
        passband=(50.0, 1e6),
        body_reflections=False,
        body_reverberation=False,
        temperature=(20.0, 20.0),
        level=(0.0, 0.0),
        snr=(30.0, 30.0),
        noise_slope=(0.0, 0.0),
        hum=0.0,
        microphone_shift=0.0,
        microphone_turn=0.0,
        empty=0.0,
        still=0.0,
    ),
}
