"""A first manifest for a folder of untouched files, for its owner to finish."""

import re
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

from ..formats import poses, sound_file
from ..formats.manifest import FORMAT, to_toml

SPLIT_SIZE = 2 * 10**9  # bytes, at which recorders go on in another file

_HEAD = f"""\
# A draft. Audio and poses are paired in the order of their names: correct that, and fill in "".
format = {FORMAT}
sync = "claps"  # or "clapper" with clapper = ["marker", "marker"], or "aligned"
# ambisonics = "ambix"  # or "fuma", for audio files that do not say
"""
_TAKE = """
[[take]]
audio = {}
poses = {}
group = ""  # takes that share a subject share a group
subjects = []
"""


def draft_manifest(folder: Path) -> str:
    files = sorted(folder.rglob("[!.]*"), key=_as_numbered)
    recordings: list[list[str]] = []
    captures: defaultdict[str, list[str]] = defaultdict(list)
    goes_on = False
    for path in filter(Path.is_file, files):
        name, suffix = path.relative_to(folder).as_posix(), path.suffix.lower()
        if suffix in sound_file.SUFFIXES and path.stem != "probe":
            recordings += [] if goes_on else [[]]
            recordings[-1].append(name)
            goes_on = path.stat().st_size >= SPLIT_SIZE
        elif suffix in poses.SUFFIXES:
            captures[re.sub(r"_skeleton ?\d+\.bvh$", "", name, flags=re.I)].append(name)
    takes = list(zip_longest(recordings, captures.values())) or [(None, None)]
    return _HEAD + "".join(_TAKE.format(*map(_names, take)) for take in takes)


def _as_numbered(path: Path) -> str:
    """So that take 2 comes before take 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.as_posix().casefold())


def _names(names: list[str] | None) -> str:
    return to_toml(names[0] if names and len(names) == 1 else names or "")
