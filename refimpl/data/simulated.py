"""Simulated takes as a data set, in memory or as a folder."""

import io
import shutil
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from ...autograd import Array, Backend
from ..errors import UserError
from ..files import require_space
from ..formats.manifest import MANIFEST, Entry, Manifest, write_manifest
from ..layout import Layout
from ..recording import CHANNELS, FPS, SAMPLE_RATE, SAMPLES_PER_FRAME
from ..skeleton import AMP_SKELETON
from .dataset import Dataset, lay_out
from .fill import Filler, allocate
from .parallel import for_each

if TYPE_CHECKING:
    from ..simulate import TakePlan

TAKES = "takes"  # the subfolder that `write_simulation` fills
# A `bext` chunk, which begins with a description. This one names the tracks as recorders do.
_NOTES = b"Simulated by SoundMHPE\r\nTRK1=W\r\nTRK2=Y\r\nTRK3=Z\r\nTRK4=X\r\n".ljust(602, b"\0")


def simulated_dataset(
    plans: Sequence["TakePlan"], layout: Layout, backend: Backend, *, progress: bool = True
) -> Dataset:
    """Render `plans` on all cores and keep their features and poses in memory: 8.3 MB a minute."""
    from ..simulate import render_take  # which loads Numba

    recorded = layout.skeleton, layout.fps, layout.audio_channels, layout.sample_rate
    if recorded != (AMP_SKELETON, FPS, CHANNELS, SAMPLE_RATE):
        raise UserError("the simulator needs the paper's skeleton, channels and rates")
    takes = lay_out(layout, [(p.name, p.group, p.frames, len(p.subjects)) for p in plans])
    data = allocate(layout, takes, simulated=True)
    _read_clips(plans, progress)
    filler = Filler(layout, data.features, data.poses)

    def render(index: int) -> None:
        audio, poses = render_take(plans[index])
        filler.put_audio(takes[index].start, takes[index].frames, audio, backend)
        filler.put_poses(takes[index], poses)

    for_each(render, range(len(plans)), label="Simulating", progress=progress)
    return data


def write_simulation(out: Path, plans: Sequence["TakePlan"], *, progress: bool = True) -> None:
    """Render `plans` on all cores into a folder that `open_dataset` reads: 35 MB a minute.

    Nothing in `out` is overwritten. After an error or Ctrl-C, the takes written are removed.
    """
    for taken in (out / MANIFEST, out / TAKES):
        if taken.exists():
            raise UserError(f"{taken} exists already: choose another folder, or remove it")
    _read_clips(plans, progress)
    try:
        (out / TAKES).mkdir(parents=True)  # of two runs at once, one fails here
        try:
            require_space(out, sum(p.frames for p in plans) * SAMPLES_PER_FRAME * CHANNELS * 3)
            entries = for_each(
                lambda index: _write_take(out, f"{TAKES}/{index:05d}", plans[index]),
                range(len(plans)),
                label="Simulating",
                progress=progress,
            )
            write_manifest(out, Manifest(tuple(entries), simulated=True, ambisonics="ambix"))
        except BaseException:
            shutil.rmtree(out / TAKES, ignore_errors=True)
            raise
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror or error}") from error


def _read_clips(plans: Sequence["TakePlan"], progress: bool) -> None:
    """Ahead of the takes, so that a broken clip does not end the work half way."""
    from ..simulate.clips import load_clip

    hands = {id(plan.clips): plan.clips for plan in plans}  # a group's plans share one tuple
    if paths := sorted(set().union(*hands.values())):
        for_each(load_clip, paths, label="Reading motion", progress=progress)


def _write_take(out: Path, stem: str, plan: "TakePlan") -> Entry:
    from ..simulate import render_take

    audio, poses = render_take(plan)
    _write_ambix(out / f"{stem}.wav", audio)
    np.savez(out / f"{stem}.npz", poses=poses, fps=FPS, joints=AMP_SKELETON.joints)
    files = (f"{stem}.wav",), (f"{stem}.npz",)
    return Entry(plan.name, *files, plan.group, plan.subjects, sync="aligned")


def _write_ambix(path: Path, audio: Array) -> None:
    """A 24-bit WAV file that states the order of its channels."""
    wav = io.BytesIO()  # Python says why a write to disk failed; libsndfile does not
    soundfile.write(wav, audio.T, SAMPLE_RATE, "PCM_24", format="WAV")
    wav.seek(0, io.SEEK_END)
    wav.write(struct.pack("<4sI", b"bext", len(_NOTES)) + _NOTES)
    struct.pack_into("<I", wav.getbuffer(), 4, wav.tell() - 8)  # the size of all that follows
    path.write_bytes(wav.getbuffer())
