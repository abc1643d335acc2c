"""Write one offline HTML page: predicted skeletons in 3D, over the true ones if there are any."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import UserError
from ..options import open_and_announce
from .evaluate import open_data
from .predict import add_tracking

if TYPE_CHECKING:
    from ...model.base import PoseModel
    from ...views.viewer.excerpt import Excerpt


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT")
    add("source", type=Path, nargs="+", metavar="SOURCE", help="a data set, or one take's audio")
    add("--take", help="of a data set: its name, or its number from 1 (default: 1)")
    add("--cache", type=Path, metavar="DIR", help="for a data set's features")
    add("--truth", type=Path, nargs="+", metavar="FILE", help="poses that begin with the audio")
    add("--start", type=float, default=0.0, metavar="SECONDS", help="default: 0")
    add("--duration", type=float, metavar="SECONDS", help="default: the rest, up to 20 minutes")
    add("-o", "--out", type=Path, metavar="FILE", help="default: NAME.html")
    add_tracking(parser)


def run(options: Namespace) -> None:
    from ...files import destination
    from ...tracking.refusals import Refusals
    from ...training.checkpoint import load_model
    from ...views.viewer.page import render_page
    from ...views.viewer.scene import build_scene

    name = "-".join(filter(None, [options.source[0].absolute().stem, options.take]))
    out = options.out or Path(re.sub(r"[^\w.-]+", "-", name) + ".html")
    with destination(out, (".html", ".htm"), overwrite=options.overwrite) as temporary:
        model = load_model(options.checkpoint, open_and_announce(options.device, options.precision))
        excerpt = _excerpt(options, model)
        refusals = Refusals(model, any_room=options.any_room, any_sound=options.any_sound)
        scene = build_scene(model, excerpt, threshold=options.threshold, refusals=refusals)
        temporary.write_text(render_page(scene), "utf-8")

    shown, fps = excerpt.shown, model.layout.fps
    stretch = (
        f"{shown.start / fps:.2f} s to {shown.stop / fps:.2f} s of {excerpt.total / fps:.2f} s"
    )
    print(f"Take:     {excerpt.take.name}, from {stretch}")
    if options.duration is None and shown.stop < excerpt.total:
        print(f"          One page holds no more: see the rest with --start {shown.stop / fps:g}")
    print(f"Page:     {out}, {out.stat().st_size / 1e6:.2f} MB")
    for message in refusals.messages():
        print(message)


def _excerpt(options: Namespace, model: "PoseModel") -> "Excerpt":
    from ...views.viewer.excerpt import from_audio, from_take

    first, *others = options.source
    stretch = {"start": options.start, "duration": options.duration}
    if not first.is_dir():
        if options.take or options.cache:
            raise UserError(f"--take and --cache are for a data set, and {first} is not a folder")
        truth, order = options.truth or (), options.ambisonics
        return from_audio(model, options.source, truth=truth, ambisonics=order, **stretch)
    if others or options.truth or options.ambisonics:
        raise UserError("a data set's manifest names its files and their order: give only DIR")

    data = open_data(first, model, options.cache)
    takes = {str(n): take for n, take in enumerate(data.takes, 1)} | {t.name: t for t in data.takes}
    if (options.take or "1") not in takes:
        raise UserError(
            f"there is no take {options.take!r}: give a name such as {data.takes[0].name!r}, "
            f"or a number from 1 to {len(data.takes)}"
        )
    take = takes[options.take] if options.take else data.takes[0]
    return from_take(model, data, take, **stretch)
