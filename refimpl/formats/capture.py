"""What a pose file holds."""

from dataclasses import dataclass, field

from ...autograd import Array


@dataclass(frozen=True, eq=False)
class Capture:
    """In metres, z up, at the file's own rate. Frame i stands for the time (i + 0.5) / `fps`."""

    poses: Array  # float32 (frames, people, joints, 3), NaN where lost or absent
    fps: float
    people: tuple[str, ...] = ()  # their names, if the file has any
    markers: dict[str, Array] = field(default_factory=dict)  # those asked for, each (frames, 3)
    notes: tuple[str, ...] = ()  # what was inferred, and should be told to the user

    @property
    def seconds(self) -> float:
        return len(self.poses) / self.fps
