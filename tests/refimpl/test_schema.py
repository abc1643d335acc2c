"""The reader of JSON and TOML values, and the two headers that it reads."""

import json
import tomllib
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
import pytest
from toy import CONFIG, LAYOUT, toy_data

from soundmhpe.refimpl import AMP_LAYOUT, Scale, Schedule, UserError, load_model, train
from soundmhpe.refimpl.crosscheck import make_case, read_case
from soundmhpe.refimpl.schema import Within, parse


@dataclass(frozen=True)
class Wall:
    ends: tuple[float, float]
    kind: Literal["brick", "glass"] = "brick"

    def __post_init__(self):
        if self.ends[0] > self.ends[1]:
            raise UserError("the ends are reversed")


@dataclass(frozen=True)
class Room:
    walls: Annotated[tuple[Wall, ...], Within(1, 2)]
    people: Annotated[int, Within(0, 3)] | None = None
    lit: bool = False
    names: dict[str, list[str]] = field(default_factory=dict)


WALL = "walls = [{ends = [0, 1.5]}]\n"


def test_toml_and_json_give_the_dataclass():
    room = parse(Room, tomllib.loads(WALL + "people = 3.0\nlit = true\nnames.a = ['b']"))
    assert room == Room((Wall((0, 1.5)),), 3, True, {"a": ["b"]}) and type(room.people) is int
    for same in (room, replace(room, people=None), replace(room, people=0)):
        assert parse(Room, json.loads(json.dumps(asdict(same)))) == same
        assert parse(Room, asdict(same)) == same


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "room.walls is missing"),
        ("walls = []", "length of room.walls"),
        ("walls = 'ab'", "room.walls must"),
        ("walls = [1]", "room.walls[0] must"),
        ("walls = [{ends = [0]}]", "room.walls[0].ends must"),
        ("walls = [{ends = [0, nan]}]", "room.walls[0].ends[1]"),
        ("walls = [{ends = [0, 1" + "0" * 400 + "]}]", "room.walls[0].ends[1]"),
        ("walls = [{ends = [1, 0]}]", "in room.walls[0], the ends"),
        ("walls = [{ends = [0, 1], kind = 'wood'}]", "'brick' or 'glass'"),
        ("walls = [{ends = [0, 1], knid = 'glass'}]", "room.walls[0].knid"),
        *((f"{WALL}people = {x}", "room.people") for x in ("4", "-1", "1.5", "true", "inf", "'1'")),
        (WALL + "lit = 1", "room.lit"),
        (WALL + "names.a = [1]", "room.names.a[0]"),
    ],
)
def test_a_refusal_names_the_key(text, named):
    with pytest.raises(UserError) as refusal:
        parse(Room, tomllib.loads(text), "room")
    assert named in str(refusal.value)


def test_what_could_not_be_read_back_cannot_be_made():
    for make in (
        lambda: replace(CONFIG, encoder_blocks=1001),
        lambda: replace(LAYOUT, fps=0),
        lambda: replace(LAYOUT, scales=()),
        lambda: replace(AMP_LAYOUT, fps=0.01),  # a filterbank of 20 GB
        lambda: Scale(0, 1),
    ):
        with pytest.raises(UserError, match="must be"):
            make()


def places(value):
    """Each (container, key) in a header; of many alike, the first."""
    keys = [*value] if isinstance(value, dict) else range(len(value))[:1]
    for key in keys[:1] if "audio" in keys else keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.fixture(params=[load_model, read_case])
def stored(request, tmp_path):
    path = tmp_path / "file.npz"
    if request.param is read_case:
        case = make_case()
        header, arrays = case.header, {"audio": case["audio"]}
        arrays |= {k: x for k, x in case.items() if k.startswith("statistics")}
    else:
        train(toy_data(), CONFIG, Schedule(steps=1), checkpoint=path, progress=False)
        arrays = {k: x for k, x in np.load(path).items() if "moments" not in k}
        header = json.loads(str(arrays["header"]))

    def refusal(text=None):
        text = text or json.dumps(header)
        written = np.frombuffer(text.encode(), np.uint8) if request.param is read_case else text
        np.savez(path, **arrays | {"header": written})
        with pytest.raises(UserError, match=path.name) as error:
            request.param(path)
        return str(error.value)

    return header, refusal


def test_every_field_of_a_header_is_checked(stored):
    header, refusal = stored
    for container, key in places(header):
        right, container[key] = container[key], [[None]]
        assert str(key) in refusal()
        container[key] = right
    for part, key, wrong in [
        ("layout", "fps", 0),
        ("layout", "fps", "x"),
        ("layout", "front_end", None),
        ("model", "heads", 2.5),
        ("model", "encoder_blocks", 10**6),
        ("model", "unknown", 1),
    ]:
        text = json.dumps(header | {part: header[part] | {key: wrong}})
        assert f"{part}.{key}" in refusal(text)
    assert "more weights" in refusal(json.dumps(header | {"model": {"width": 2**16}}))
    assert "nested" in refusal("[" * 100_000)
