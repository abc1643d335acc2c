"""Synchronise a data set's takes and look for faults. Exits 1 on findings, 2 on bad input."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...errors import UserError

FINDINGS = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of recordings")
    parser.add_argument(
        "--draft", action="store_true", help="write a first manifest.toml for the files in DIR"
    )


def run(options: Namespace) -> int:
    from ...data.check import check_dataset
    from ...data.draft import draft_manifest
    from ...files import atomic
    from ...formats.manifest import MANIFEST

    folder, manifest, progress = options.folder, options.folder / MANIFEST, sys.stderr.isatty()
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    if options.draft:
        if os.path.lexists(manifest):
            raise UserError(f"{manifest} exists already: finish it, or remove it for a new draft")
        draft = draft_manifest(folder, progress=progress)
        with atomic(manifest) as temporary:
            temporary.write_text(draft, encoding="utf-8", errors="replace")
        print(f"Wrote {manifest}. Finish it, and check again.")
        return 0

    report = check_dataset(folder, progress=progress)
    for kind, lines in (
        ("", report.notes),
        ("blemish: ", report.blemishes),
        ("fault: ", report.faults),
    ):
        for line in lines:
            print(kind + line)
    print(
        f"Takes: {report.takes:,}. Minutes: {report.seconds / 60:.1f}. "
        f"Faults: {len(report.faults) or 'none'}. Blemishes: {len(report.blemishes) or 'none'}.",
        flush=True,
    )
    if report.errors:
        raise UserError("\nerror: ".join(report.errors))
    return FINDINGS if report.faults or report.blemishes else 0
