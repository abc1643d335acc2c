"""Follow the people in a recording, and write their tracks as npz or CSV."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import UserError
from ..options import add_device, open_and_announce

if TYPE_CHECKING:
    from ....autograd import Array


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT")
    add("audio", type=Path, nargs="+", metavar="AUDIO", help="one take: a file, or its parts")
    add("-o", "--out", type=Path, metavar="FILE", help=".npz or .csv (default: NAME.tracks.npz)")
    add_tracking(parser)


def add_tracking(parser: ArgumentParser) -> None:
    """The options that `view` shares."""
    add = parser.add_argument
    add("--overwrite", action="store_true", help="replace the output if it exists")
    add("--ambisonics", choices=["ambix", "fuma"], help="default: as the audio's metadata says")
    add("--threshold", type=float, default=0.5, help="a person's least confidence (default: 0.5)")
    add("--any-room", action="store_true", help="predict even in sound unlike the training's")
    add("--any-sound", action="store_true", help="predict even without the probe, in any room")
    add_device(parser)


def run(options: Namespace) -> None:
    from ...files import destination
    from ...formats.audio import open_audio
    from ...progress import progress_bar
    from ...tracking.output import WRITERS
    from ...tracking.tracker import Tracker
    from ...training.checkpoint import load_model

    out = options.out or Path(f"{options.audio[0].stem}.tracks.npz")
    inputs = [options.checkpoint, *options.audio]
    with destination(out, tuple(WRITERS), overwrite=options.overwrite, inputs=inputs) as temporary:
        model = load_model(options.checkpoint, open_and_announce(options.device, options.precision))
        allowed = {"any_room": options.any_room, "any_sound": options.any_sound}
        tracker, fps = Tracker(model, threshold=options.threshold, **allowed), model.layout.fps
        audio = open_audio(
            options.audio,
            sample_rate=model.layout.mel_scales[0].sample_rate,
            ambisonics=options.ambisonics,
            channels=model.layout.audio_channels,
        )
        if audio.seconds < (window := model.config.frames_in / fps):
            raise UserError(
                f"{options.audio[0]} lasts {audio.seconds:.3f} s, and the model needs {window:g} s"
            )
        with progress_bar("Predicting", audio.samples) as bar:

            def blocks() -> Iterator["Array"]:
                for block in audio.blocks(tracker.fastest_chunk):
                    yield block
                    bar.update(block.shape[1])

            WRITERS[out.suffix.lower()](temporary, tracker, tracker.stream(blocks()))

    if len(options.audio) > 1:
        print(f"Audio:    {len(options.audio)} files, joined as the parts of one take")
    first, end = tracker.frames.start / fps, tracker.frames.stop / fps
    print(f"Poses:    from {first:.2f} s to {end:.2f} s of {audio.seconds:.2f} s", end="")
    print(" (what comes before is the first window's context)" if first else "")
    refused = tracker.refusals.messages()
    nobody = f" (no confidence is above {options.threshold:g})"
    print(f"Tracks:   {tracker.people:,}{'' if tracker.people or refused else nobody}, in {out}")
    for message in refused:
        print(message)
