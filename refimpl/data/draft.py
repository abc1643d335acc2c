"""A first manifest for a folder of untouched files, for its owner to finish."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..formats import poses, sound_file
from ..formats.audio import Audio, open_audio
from ..formats.manifest import FORMAT, to_toml
from ..recording import CHANNELS, FPS, SAMPLE_RATE
from ..skeleton import AMP_SKELETON
from .alignment import agreement_under, synchronise
from .audio_events import find_events
from .clock import Clock, NotSynchronised, spaced
from .parallel import for_each
from .periods import measure_periods
from .pose_events import Motion, hand_claps, measure_motion

SPLIT_SIZE = 2 * 10**9  # bytes, at which recorders go on in another file

Opened = TypeVar("Opened")

_HEAD = f"""\
# A draft: fill in each "". Files are paired only where claps, or names and lengths, agree.
format = {FORMAT}
sync = "claps"  # or "clapper" with clapper = ["marker", "marker"], or "aligned"
# ambisonics = "ambix"  # or "fuma", for audio files that do not say
"""
_ORDER = "; put these in the order W, Y, Z, X for ambix, or W, X, Y, Z for fuma"
_TAKE = """
[[take]]
{}
poses = {}
group = ""  # takes that share a subject share a group
subjects = []
"""


class _Capture(NamedTuple):
    paths: list[Path]
    motion: Motion
    claps: Array


def draft_manifest(folder: Path, *, progress: bool = True) -> str:
    def names(paths: Sequence[Path]) -> str:
        texts = [path.relative_to(folder).as_posix() for path in paths]
        return to_toml(texts[0] if len(texts) == 1 else texts or "")

    remarks: list[str] = []
    files = _open_all(folder, sound_file.SUFFIXES, sound_file.open_sound_file, remarks, progress)
    recordings = _recordings(files, remarks)
    captures = _joined(_open_all(folder, poses.SUFFIXES, _open_capture, remarks, progress))
    found = for_each(partial(_matching, captures), recordings, label="Pairing", progress=progress)

    claims = Counter(name for matching in found for name in matching)
    text, unpaired = _HEAD, dict(captures)
    for audio, matching in zip(recordings, found, strict=True):
        if len(matching) == 1 and claims[matching[0]] == 1:
            pair = names(unpaired.pop(matching[0]).paths)
        else:
            pair = '""' + "".join(f"  # {names(captures[name].paths)} fits" for name in matching)
        sound = f"{names([file.path for file in audio.files])}  # {audio.seconds:.1f} s"
        sound = f"channels = {sound}{_ORDER}" if audio.one_per_channel else f"audio = {sound}"
        text += _TAKE.format(sound, pair)
    text += "" if recordings else _TAKE.format('audio = ""', '""')
    for capture in unpaired.values():
        remarks.append(f"Not paired: {names(capture.paths)}, {capture.motion.seconds:.1f} s")
    return text + "".join(f"\n# {_one_line(remark)}" for remark in sorted(remarks)) + "\n"


def _open_all(
    folder: Path,
    suffixes: Sequence[str],
    open_one: Callable[[Path], Opened],
    remarks: list[str],
    progress: bool,
) -> list[Opened]:
    """In the order of their names. A file that cannot be read gets a remark."""

    def attempt(path: Path) -> Opened | None:
        try:
            return open_one(path)
        except UserError as error:
            remarks.append(f"Left out: {error}")
            return None

    paths = sorted(filter(Path.is_file, folder.rglob("[!.]*")), key=_as_numbered)
    paths = [path for path in paths if path.suffix.lower() in suffixes and path.stem != "probe"]
    return list(filter(None, for_each(attempt, paths, label="Reading", progress=progress)))


def _recordings(files: list[sound_file.SoundFile], remarks: list[str]) -> list[Audio]:
    """A file goes with the one before if that is full, or if both are mono and equally long."""
    groups: list[list[sound_file.SoundFile]] = []
    for file in files:
        last = groups[-1][-1] if groups else None
        if last and file.channels == last.channels == 1:
            goes_on = file.samples == last.samples and len(groups[-1]) < CHANNELS
        else:
            goes_on = bool(last and last.path.stat().st_size >= SPLIT_SIZE)
        groups += [] if goes_on else [[]]
        groups[-1].append(file)
    recordings = []
    for group in groups:
        paths, mono = [file.path for file in group], group[0].channels == 1
        try:  # W comes first in either convention, and only W is used here
            recordings.append(
                open_audio(paths, sample_rate=SAMPLE_RATE, ambisonics="ambix", one_per_channel=mono)
            )
        except UserError as error:
            remarks.append(f"Left out: {error}")
    return recordings


def _open_capture(path: Path) -> _Capture:
    capture = poses.read_pose_file(path)
    return _Capture([path], measure_motion([capture]), hand_claps([capture], AMP_SKELETON))


def _joined(captures: list[_Capture]) -> dict[Path, _Capture]:
    """By take. The BVH files of one are equally long, and named TAKE_SKELETON.bvh."""
    takes: defaultdict[tuple[Path, float], list[_Capture]] = defaultdict(list)
    for one in captures:
        shared = re.sub(r"(?<=.)_(?!\d+\.)[^_]+\.bvh$", ".bvh", one.paths[0].name, flags=re.I)
        takes[one.paths[0].with_name(shared), one.motion.seconds].append(one)
    joined: dict[Path, _Capture] = {}
    for (name, _), people in takes.items():
        motion = people[0].motion._replace(speed=np.sum([p.motion.speed for p in people], axis=0))
        claps = spaced(np.concatenate([person.claps for person in people]))
        paths = [person.paths[0] for person in people]
        joined[paths[0] if name in joined else name] = _Capture(paths, motion, claps)
    return joined


def _matching(captures: dict[Path, _Capture], audio: Audio) -> list[Path]:
    """The takes of the audio's name and length, or else those that `check` would pass with it."""

    def is_as_long(capture: _Capture) -> bool:
        return abs(capture.motion.seconds - audio.seconds) < 1 / FPS

    namesakes = [audio.files[0].path.with_suffix(suffix) for suffix in poses.SUFFIXES]
    if matching := [name for name in namesakes if name in captures and is_as_long(captures[name])]:
        return matching
    try:
        periods, events = measure_periods(audio), find_events(audio)
    except UserError:  # which `check` will report
        return []
    seconds = (events.stop or audio.seconds) - (events.start or 0)
    for name, capture in captures.items():
        try:
            fit = synchronise(periods, events, capture.motion, capture.claps, seconds)
            fits = not agreement_under(fit.clock, periods, capture.motion, fit.claps).refutes
        except NotSynchronised:
            fits = is_as_long(capture) and (
                agreement_under(Clock(), periods, capture.motion, events.claps).confirms
            )
        matching += [name] if fits else []
    return matching


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _as_numbered(path: Path) -> str:
    """So that take 2 comes before take 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.as_posix().casefold())
