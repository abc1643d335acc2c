"""Simulated takes as a data set, in memory or as a folder."""

import io
import shutil
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock, Timeout

from ...autograd import Array, Backend
from ..errors import UserError
from ..files import require_space
from ..formats.manifest import MANIFEST, Entry, Manifest, write_manifest
from ..layout import Layout
from ..recording import CHANNELS, FPS, SAMPLE_RATE, SAMPLES_PER_FRAME
from ..simulate import TakePlan, render_take
from ..simulate.clips import load_clip
from ..simulate.sound import acoustics_of
from ..skeleton import AMP_SKELETON
from .dataset import Dataset, lay_out
from .fill import Filler, allocate
from .parallel import for_each

TAKES = "takes"  # the subfolder that `write_simulation` fills
# A `bext` chunk, which begins with a description. This one names the tracks as recorders do.
_NOTES = b"Simulated by SoundMHPE\r\nTRK1=W\r\nTRK2=Y\r\nTRK3=Z\r\nTRK4=X\r\n".ljust(602, b"\0")


def simulated_dataset(
    plans: Sequence[TakePlan], layout: Layout, backend: Backend, *, progress: bool = True
) -> Dataset:
    """Render `plans` on all cores and keep their features and poses in memory: 8.3 MB a minute."""
    recorded = layout.skeleton, layout.fps, layout.audio_channels, layout.sample_rate
    if recorded != (AMP_SKELETON, FPS, CHANNELS, SAMPLE_RATE):
        raise UserError("the simulator needs the paper's skeleton, channels and rates")
    takes = lay_out(layout, [(p.name, p.group, p.frames, len(p.subjects)) for p in plans])
    data = allocate(layout, takes, simulated=True)
    _read_inputs(plans, progress)
    filler = Filler(layout, data.features, data.poses)

    def render(index: int) -> None:
        audio, poses = render_take(plans[index])
        filler.put_audio(takes[index].start, takes[index].frames, audio, backend)
        filler.put_poses(takes[index], poses)

    for_each(render, range(len(plans)), label="Simulating", progress=progress)
    return data


def write_simulation(out: Path, plans: Sequence[TakePlan], *, progress: bool = True) -> None:
    """Render `plans` on all cores into a folder that `open_dataset` reads: 35 MB a minute.

    Nothing in `out` is overwritten. The takes get their place only when all are written, and those
    of a run that failed or was killed are removed.
    """

    def require_free() -> None:
        for taken in (out / MANIFEST, out / TAKES):
            if taken.exists():
                raise UserError(f"{taken} exists already: choose another folder, or remove it")

    require_free()
    _read_inputs(plans, progress)
    unfinished = out / f".{TAKES}.partial"
    try:
        unfinished.mkdir(parents=True, exist_ok=True)
        with FileLock(unfinished / ".lock").acquire(blocking=False):
            try:
                shutil.rmtree(unfinished / TAKES, ignore_errors=True)
                require_free()
                require_space(out, sum(p.frames for p in plans) * SAMPLES_PER_FRAME * CHANNELS * 3)
                (unfinished / TAKES).mkdir()
                entries = for_each(
                    lambda index: _write_take(unfinished, f"{TAKES}/{index:05d}", plans[index]),
                    range(len(plans)),
                    label="Simulating",
                    progress=progress,
                )
                manifest = Manifest(tuple(entries), simulated=True, ambisonics="ambix")
                write_manifest(unfinished, manifest)
                for name in (TAKES, MANIFEST):
                    (unfinished / name).rename(out / name)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
    except Timeout:
        raise UserError(f"another run is writing to {out}") from None
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror or error}") from error


def _read_inputs(plans: Sequence[TakePlan], progress: bool) -> None:
    """Ahead of the takes, so that a broken file does not end the work half way."""
    for lab in {plan.lab for plan in plans if plan.lab.measured}:
        acoustics_of(lab)
    shares = {id(plan.clips): plan.clips for plan in plans}  # a group's plans share one tuple
    if paths := sorted(set().union(*shares.values())):
        for_each(load_clip, paths, label="Reading motion", progress=progress)


def _write_take(out: Path, stem: str, plan: TakePlan) -> Entry:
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
