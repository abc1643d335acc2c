"""Options that several commands share."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..variants import VARIANTS

if TYPE_CHECKING:
    from ...autograd import Backend


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=["auto", "gpu", "cpu", "reference"],
        default="auto",
        help="auto (the default) takes a usable GPU, else cpu; reference is the plain NumPy code",
    )
    parser.add_argument(
        "--precision",
        choices=["bf16", "float32", "float64"],
        help="default: bf16 on a GPU that has it, else float32; float64 is for the reference",
    )


def open_and_announce(device: str, precision: str | None) -> "Backend":
    """The backend for `--device` and `--precision`, after saying which it is."""
    from ..devices import open_device, why_no_gpu

    backend = open_device(device, precision)
    print(f"Device:   {backend.name}, {backend.dtype.name}", flush=True)
    if device == "auto" and backend.name == "cpu":
        print(f"          auto found no usable GPU. {why_no_gpu()}")
    return backend


def add_variant(parser: ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--variant",
        choices=VARIANTS,
        default=default,
        metavar="NAME",
        help=f"{', '.join(VARIANTS)} (default: soundmhpe, the paper's model)",
    )


def add_setting(parser: _ActionsContainer) -> None:
    """Where a simulation takes place."""
    parser.add_argument(
        "--lab",
        metavar="NAME|FILE",
        help="the room, the rig and the noise: default, ideal, or a TOML file",
    )
    parser.add_argument(
        "--placement",
        choices=["marks", "free"],
        help="people stand near three floor marks, or anywhere in 1.2 m × 2.2 m",
    )


def add_simulation(parser: _ActionsContainer) -> None:
    add_setting(parser)
    parser.add_argument(
        "--motion", type=Path, metavar="DIR", help="move as in these BVH files, not procedurally"
    )


def given_options(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of `names` that have a value, with paths made absolute and a lab read."""
    values = {name: getattr(options, name) for name in names}
    if values.get("lab") is not None:
        from ..simulate import open_lab

        values["lab"] = open_lab(values["lab"])
    return {
        name: str(value.resolve()) if isinstance(value, Path) else value
        for name, value in values.items()
        if value is not None
    }
