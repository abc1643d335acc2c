"""The TOML file that lists the takes of a data set."""

import difflib
import json
import os
import tomllib
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..files import atomic, reading
from .audio import TO_AMBIX
from .conventions import UP_AXES, parse_unit

MANIFEST = "manifest.toml"
FORMAT = 1
SYNCS = ("claps", "clapper", "aligned")
# The findings that `accept` may name.
ACCEPTABLE = (
    *("pairing", "length", "copy", "probe", "clipping", "silence"),
    *("upright", "sides", "bones", "swaps", "gaps"),
)
SHARED = ("sync", "clapper", "unit", "up", "accept")  # above the first take, every take's default


@dataclass(frozen=True)
class Entry:
    """One `[[take]]`, whose keys are these fields. Paths are relative to the manifest's folder."""

    name: str
    audio: tuple[str, ...]  # the parts that the recorder split it into
    poses: tuple[str, ...]
    group: str
    subjects: tuple[str, ...] = ()
    unit: float | None = None  # metres per unit of pose files that state none
    up: str | None = None
    ambisonics: str | None = None  # overrides the audio's metadata
    sync: str | None = None  # one of SYNCS
    clapper: tuple[str, ...] = ()  # the markers on its two jaws
    offset: float | None = None  # with `drift_ppm`, a `Clock` that overrides `sync`
    drift_ppm: float | None = None
    trim: tuple[float, ...] = ()  # the start and stop of the audio to use, in seconds
    channels: tuple[str, ...] = ()  # in place of `audio`: a mono file for each channel
    accept: tuple[str, ...] = ()  # of ACCEPTABLE

    @property
    def sound_files(self) -> tuple[str, ...]:
        return self.audio or self.channels


@dataclass(frozen=True)
class Manifest:
    takes: tuple[Entry, ...]
    simulated: bool = False
    ambisonics: str | None = None  # of audio whose metadata does not say


_TAKE_KEYS = [field.name for field in fields(Entry)]


def read_manifest(folder: Path) -> Manifest:
    """The manifest in `folder`, checked in itself: the files that it names are not opened."""
    path = folder / MANIFEST
    with reading(path):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a data set: there is no such folder")
        if not path.exists():
            raise UserError(
                f"{folder} is not a data set: there is no {path}. "
                "`soundmhpe check DIR --draft` writes one to start from"
            )
        content = path.read_bytes()
    try:
        return _parse(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as that") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(
            f'{path} is not valid TOML: {error}. Text goes in "quotes", and paths use /'
        ) from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def write_manifest(folder: Path, manifest: Manifest) -> None:
    head = {"format": FORMAT, "simulated": manifest.simulated, "ambisonics": manifest.ambisonics}
    tables = [
        "".join(
            f"{k} = {to_toml(v)}\n" for k, v in table.items() if k == "poses" or v not in (None, ())
        )
        for table in (head, *map(vars, manifest.takes))
    ]
    with atomic(folder / MANIFEST) as temporary:
        temporary.write_text("\n[[take]]\n".join(tables), encoding="utf-8")


def to_toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _parse(document: dict[str, Any]) -> Manifest:
    version = document.get("format")
    if type(version) is int and version > FORMAT:  # first, since a newer format may have new keys
        raise UserError(f"it has format {version}, and this soundmhpe reads {FORMAT}: upgrade")
    _require_known(document, ("format", "simulated", "ambisonics", *SHARED, "take"))
    if version != FORMAT:
        raise UserError(f"its first line must be: format = {FORMAT}")
    simulated, tables = document.get("simulated", False), document.get("take")
    if not isinstance(simulated, bool):
        raise UserError(f"simulated must be true or false, without quotes, not {simulated!r}")
    if not tables or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        raise UserError("it must list at least one take, each under a line [[take]]")
    takes, defaults = [], {key: document[key] for key in SHARED if key in document}
    for number, table in enumerate(tables, 1):
        try:
            takes.append(_parse_take(defaults | table))
        except UserError as error:
            known_as = table.get("name", table.get("audio", "unnamed"))
            raise UserError(f"take {number} ({known_as}): {error}") from error
    _require_distinct(takes)
    return Manifest(tuple(takes), simulated, _choice(document, "ambisonics", TO_AMBIX))


def _parse_take(table: dict[str, Any]) -> Entry:
    _require_known(table, _TAKE_KEYS)
    for key in ("poses", "group"):
        if key not in table:
            raise UserError(f"it has no {key}")
    audio, channels, poses = (_texts(table.get(k, []), k) for k in ("audio", "channels", "poses"))
    if bool(audio) == bool(channels):
        raise UserError("it must have either audio or, for mono files, channels")
    if len(set(map(os.path.normpath, poses))) < len(poses):
        raise UserError("it names one pose file twice")
    entry = Entry(
        name=_text(table.get("name", (audio or channels)[0]), "name"),
        audio=audio,
        poses=poses,
        group=unicodedata.normalize("NFC", _text(table["group"], "group")),
        subjects=_texts(table.get("subjects", []), "subjects"),
        unit=parse_unit(table["unit"]) if "unit" in table else None,
        up=_choice(table, "up", UP_AXES),
        ambisonics=_choice(table, "ambisonics", TO_AMBIX),
        sync=_choice(table, "sync", SYNCS),
        clapper=_texts(table.get("clapper", []), "clapper"),
        offset=_number(table["offset"], "offset") if "offset" in table else None,
        drift_ppm=_number(table["drift_ppm"], "drift_ppm") if "drift_ppm" in table else None,
        trim=tuple(_number(item, "trim") for item in _items(table.get("trim", []))),
        channels=channels,
        accept=tuple(_one_of(x, "accept", ACCEPTABLE) for x in _items(table.get("accept", []))),
    )
    _require_timing(entry)
    return entry


def _require_timing(take: Entry) -> None:
    if (take.offset is None) != (take.drift_ppm is None):
        raise UserError("offset and drift_ppm go together; for no drift, write drift_ppm = 0")
    if abs(take.drift_ppm or 0) > 1e5:
        raise UserError(f"a drift_ppm of {take.drift_ppm:g} is more than a tenth")
    if take.poses and take.sync is None and take.offset is None:
        raise UserError(
            'it does not say how its audio and poses are aligned. Write sync = "claps" or '
            '"clapper" to have that measured, sync = "aligned" if they start together on one '
            "clock, or offset and drift_ppm"
        )
    if take.sync == "clapper" and not len(set(take.clapper)) == len(take.clapper) == 2:
        raise UserError('name the markers on the clapper\'s jaws: clapper = ["one", "other"]')
    if take.trim and not (len(take.trim) == 2 and 0 <= take.trim[0] < take.trim[1]):
        raise UserError("trim must be [start, stop], in seconds into the audio")


def _require_known(table: dict[str, Any], keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
            raise UserError(f"unknown key {key!r}: {hint}")


def _text(value: object, key: str) -> str:
    """People number their groups and subjects as often as they name them."""
    if value == "":
        raise UserError(f"{key} is yet to be filled in")
    if type(value) not in (str, int) or not (text := str(value).strip()) or "\0" in text:
        raise UserError(f"{key} must be text in quotes, not {value!r}")
    return text


def _texts(value: object, key: str) -> tuple[str, ...]:
    return tuple(_text(item, key) for item in _items(value))


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _choice(table: dict[str, Any], key: str, choices: Collection[str]) -> str | None:
    return _one_of(table[key], key, choices) if key in table else None


def _one_of(value: object, key: str, choices: Collection[str]) -> str:
    if (choice := _text(value, key).lower()) not in choices:
        raise UserError(f"{key} must be {' or '.join(choices)}, not {choice!r}")
    return choice


def _number(value: object, key: str) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e9:
        raise UserError(f"{key} must be a number without quotes, not {value!r}")
    return float(value)


def _require_distinct(takes: list[Entry]) -> None:
    firsts: dict[tuple[str, str], int] = {}
    for number, take in enumerate(takes, 1):
        files = [("audio", os.path.normpath(name)) for name in take.sound_files]
        for key in (*files, ("name", take.name)):
            if key in firsts:
                raise UserError(
                    f"takes {firsts[key]} and {number} have the same {key[0]}, {key[1]!r}"
                )
            firsts[key] = number
