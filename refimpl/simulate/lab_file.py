"""A lab by its name, or from a TOML file that says how it differs from the default."""

import tomllib
from os import PathLike
from pathlib import Path

from ..errors import UserError
from ..files import reading
from ..schema import parse
from .lab import LABS, Lab

FORMAT = 1
MEASURED = ("rt60", "absorption_slope", "passband", "speaker_spacing")
LARGEST = 100_000  # bytes


def open_lab(source: str | PathLike[str]) -> Lab:
    """`default`, `ideal`, or a file. A path in the file begins at the file's folder.

    >>> open_lab("ideal").snr
    (30.0, 30.0)
    """
    if isinstance(source, str) and source in LABS:
        return LABS[source]
    if not (path := Path(source)).is_file():
        raise UserError(f"there is no lab {source}: give {', '.join(LABS)} or a TOML file")
    with reading(path):
        if path.stat().st_size > LARGEST:
            raise UserError(f"{path} is too large for a lab file, which is a few lines of TOML")
        content = path.read_bytes()
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
        if (version := table.pop("format", None)) != FORMAT or version is True:
            raise UserError(f"it must say format = {FORMAT}; a later format needs an upgrade")
        for key in ("response", "recording"):
            if isinstance(table.get(key), str):
                table[key] = str((path.parent / Path(table[key]).expanduser()).resolve())
                if unused := [name for name in MEASURED if name in table]:
                    raise UserError(f"{unused[0]} cannot be set, since the {key} decides it")
        if isinstance(table.get("ambisonics"), str):
            table["ambisonics"] = table["ambisonics"].lower()
        return parse(Lab, table)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{path} is not a usable lab file: {error}") from error
