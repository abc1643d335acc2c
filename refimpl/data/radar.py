"""Radar clips made ready to learn from: their features, and copies as if of other people."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from ...autograd import Array
from .mars import HIGHEST, MARS_SKELETON, RADAR_X, Clip

CELLS = 8
AXES = np.linspace([-0.9, 1.2, -0.8], [0.9, 2.4, 1], CELLS, dtype=np.float32).T  # x, y, z in metres
BLUR = 0.6  # cells
USUAL_POINTS = 30  # in a frame
WIDTH = 2 * 3 * CELLS**2

# The most by which a copy differs.
SIZE, STRETCH, SPEED = 0.12, 0.08, 0.5  # logarithms of factors
LEAN = 0.15  # metres of depth for each metre of height
SHIFT, JITTER = 0.1, 0.06  # metres
DROPPED = 0.3  # of the points


def grids(clip: Clip) -> Array:
    """(frames, `WIDTH`): the points' density, then their Doppler, from the front, side and top."""
    frames, points = len(clip.poses), len(clip.points)
    cells_away = (clip.points[:, :3, None] - AXES) / np.diff(AXES)[:, :1]
    x, y, z = np.exp(-0.5 * (cells_away / BLUR) ** 2).swapaxes(0, 1)
    views = np.hstack([np.einsum("pi,pj->pij", *pair) for pair in [(x, z), (y, z), (x, y)]])
    sums = [
        csr_array((weights, (clip.frame, np.arange(points))), (frames, points))
        @ views.reshape(points, WIDTH // 2)
        for weights in (np.ones(points, np.float32), clip.points[:, 3])
    ]
    # One person gives half as many points again as another, so divide by the mean so far.
    mean_points = np.bincount(clip.frame, minlength=frames).cumsum() / np.arange(1, frames + 1)
    scaled = np.hstack(sums) * USUAL_POINTS / (1 + mean_points[:, None])
    return np.asarray(np.arcsinh(scaled, dtype=np.float32))


def varied(clips: Sequence[Clip], copies: int, random: np.random.Generator) -> Iterator[Clip]:
    """So many copies of each clip, of other sizes, places and speeds. Every second is mirrored."""
    _, depth, height = np.concatenate([clip.poses for clip in clips]).T
    feet = np.array([0, np.nanmedian(depth), np.nanpercentile(height, 5)])
    for copy in range(copies):
        for clip in clips:
            image = mirrored(clip) if copy % 2 else clip
            speed = np.exp(random.uniform(-SPEED, SPEED))
            yield _degraded(at_speed(_reshaped(image, feet, random), speed), random)


def mirrored(clip: Clip) -> Clip:
    """Left for right, about the radar's axis."""
    points = clip.points * [-1, 1, 1, 1, 1]
    poses = clip.poses[:, MARS_SKELETON.indices(*map(_opposite, MARS_SKELETON.joints))]
    poses[..., 0] = 2 * RADAR_X - poses[..., 0]
    return Clip(points.astype(np.float32), clip.frame, poses)


def at_speed(clip: Clip, speed: float) -> Clip:
    """The same movement `speed` times as fast: frames are skipped or repeated."""
    sources = np.arange(0, len(clip.poses) - 0.5, speed).round().astype(int)
    by_frame = np.split(clip.points, np.searchsorted(clip.frame, np.arange(1, len(clip.poses))))
    chosen = [by_frame[source] for source in sources]
    points = np.concatenate(chosen)
    points[:, 3] *= speed
    frame = np.repeat(np.arange(len(chosen)), [len(part) for part in chosen])
    return Clip(points, frame, clip.poses[sources])


def _reshaped(clip: Clip, feet: Array, random: np.random.Generator) -> Clip:
    """Points and joints alike, scaled about `feet`, leant and shifted along the floor."""
    scale = np.exp(random.uniform(-SIZE, SIZE) + random.uniform(-STRETCH, STRETCH, 3))
    shift = np.append(random.uniform(-SHIFT, SHIFT, 2), 0)
    lean = random.uniform(-LEAN, LEAN)

    def moved(places: Array) -> Array:
        places = (places - feet) * scale + feet + shift
        places[..., 1] += lean * places[..., 2]
        return np.asarray(places, np.float32)

    points = np.hstack([moved(clip.points[:, :3]), clip.points[:, 3:]])
    return Clip(points, clip.frame, moved(clip.poses))


def _degraded(clip: Clip, random: np.random.Generator) -> Clip:
    """With fewer points, less exactly placed."""
    points = clip.points.copy()
    points[:, :3] += random.normal(0, random.uniform(0, JITTER), (len(points), 3))
    kept = random.random(len(points)) >= random.uniform(0, DROPPED)
    kept &= np.abs(points[:, 2]) <= HIGHEST
    return Clip(points[kept], clip.frame[kept], clip.poses)


def _opposite(joint: str) -> str:
    return joint.replace("Left", "Right") if "Left" in joint else joint.replace("Right", "Left")
