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
    from ...data.draft import draft_manifest
    from ...files import atomic
    from ...formats.manifest import MANIFEST

    folder, manifest = options.folder, options.folder / MANIFEST
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder")
    if options.draft:
        if os.path.lexists(manifest):
            raise UserError(f"{manifest} exists already: finish it, or remove it for a new draft")
        with atomic(manifest) as temporary:
            temporary.write_text(draft_manifest(folder), encoding="utf-8", errors="replace")
        print(f"Wrote {manifest}. Finish it, and check again.")
        return 0
    if not manifest.exists():
        raise UserError(
            f"there is no {manifest}. With --draft, this is written for you to finish:\n\n"
            + draft_manifest(folder)
        )

    from ...data.check.report import check_dataset

    report = check_dataset(folder, progress=sys.stderr.isatty())
    for line in (*report.notes, *(f"finding: {finding}" for finding in report.findings)):
        print(line)
    print(
        f"Takes: {len(report.takes):,}. Minutes to use: {report.seconds / 60:.1f}. "
        f"Findings: {len(report.findings) or 'none'}.",
        flush=True,
    )
    if report.errors:
        raise UserError("\nerror: ".join(report.errors))
    return FINDINGS if report.findings else 0
