"""Write the sweep to play during a take, between a start mark and an end mark."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("out", type=Path, nargs="?", default="probe.wav", help="WAV or FLAC (default: probe.wav)")
    add("--minutes", type=float, default=5.0, help="the length of a take (default: 5)")
    add("--level", type=float, default=-6.0, metavar="DB", help="of the peak (default: -6)")
    add("--overwrite", action="store_true", help="replace the output if it exists")


def run(options: Namespace) -> None:
    from ...formats.probe_file import write_probe

    write_probe(
        options.out, minutes=options.minutes, level=options.level, overwrite=options.overwrite
    )
    print(
        f"Wrote {options.out}. Start the recorder and the cameras, then play it to its end.\n"
        "Clap three times, unevenly, after the sweep begins and again before it ends."
    )
