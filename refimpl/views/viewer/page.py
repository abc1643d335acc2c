"""A scene as one HTML file that holds its data, style and script."""

import base64
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from ....autograd import Array
from ...evaluation.scores import MILLIMETRES
from .scene import Scene

LOST = -32768  # among coordinates, which are int16 millimetres from the scene's centre
SCRIPTS = ("data.js", "stage.js", "timeline.js", "player.js")


def render_page(scene: Scene) -> str:
    def asset(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    # Without a "<", no name can end the script that holds it. The page shows names only as text.
    data = json.dumps(_content(scene), allow_nan=False).replace("<", "\\u003c")
    script = "\n".join(map(asset, SCRIPTS))
    return Template(asset("page.html")).substitute(
        style=asset("page.css"), data=data, script=script
    )


def _content(scene: Scene) -> dict[str, Any]:
    excerpt, tracks = scene.excerpt, scene.tracks
    layout, skeleton = excerpt.data.layout, excerpt.data.layout.skeleton
    low, high = _bounds(scene.truth if np.isfinite(scene.truth).any() else tracks.pose)
    centre = (low + high) / 2
    quiet, loud = np.percentile(scene.signal, [1, 99.9])
    levels = np.clip((scene.signal - quiet) / max(loud - quiet, 1e-6), 0, 1)
    firsts = np.searchsorted(tracks.frame, np.arange(excerpt.shown.start, excerpt.shown.stop + 1))

    def millimetres(poses: Array) -> str:
        values = np.rint((poses - centre) * MILLIMETRES).clip(LOST + 1, -LOST - 1)
        return _packed(np.nan_to_num(values, nan=LOST), "<i2")

    signal = layout.transform.caption
    return {
        "title": excerpt.take.name,
        "simulated": excerpt.data.simulated,
        "truthSource": excerpt.truth,
        "signalName": signal if layout.sample_rate else "Features, first channel",
        "fps": layout.fps,
        "first": excerpt.shown.start,
        "frames": len(excerpt.shown),
        "total": excerpt.total,
        "context": scene.context,
        "joints": skeleton.joints,
        "bones": [skeleton.indices(*bone) for bone in skeleton.bones],
        "head": skeleton.joints.index(skeleton.head),
        "centre": centre.tolist(),
        "size": (high - low).tolist(),
        "people": scene.truth.shape[1],
        "truth": millimetres(scene.truth),
        "firstRows": _packed(firsts, "<u4"),
        "tracks": _packed(tracks.track, "<u4"),
        "confidences": _packed(tracks.confidence, "<f4"),
        "poses": millimetres(tracks.pose),
        "errors": _packed(scene.errors, "<f4"),
        "signal": _packed(np.rint(levels * 255), "u1"),
    }


def _bounds(poses: Array) -> Array:
    """Two corners of a box around nearly all joints: one stray must not shrink the picture."""
    points = poses.reshape(-1, 3)
    points = points[~np.isnan(points).any(1)]
    if not len(points):
        return np.array([[-1.0, -1.0, 0.0], [1.0, 1.0, 1.8]])
    return np.asarray(np.percentile(points, [0.2, 99.8], axis=0))


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
