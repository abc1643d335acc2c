"""Check another implementation against this one, and name its mistakes."""

import json
import sys
from argparse import ArgumentParser, Namespace
from io import TextIOWrapper
from pathlib import Path

AGREES, DIFFERS = 0, 1


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, purpose: str) -> ArgumentParser:
        return actions.add_parser(name, help=purpose, description=purpose)

    export = action("export", "Write a case: weights, inputs and every stage's output.")
    export.add_argument("case", type=Path, metavar="CASE.npz")
    source = export.add_mutually_exclusive_group()
    source.add_argument("--preset", choices=["tiny", "paper"], help="default: tiny")
    source.add_argument("--checkpoint", type=Path, help="take a trained model's sizes and weights")
    export.add_argument(
        "--variant", metavar="NAME", help="one of the ablations that train has (default: soundmhpe)"
    )
    export.add_argument("--seed", type=int, default=0, help="default: 0")
    export.add_argument("--overwrite", action="store_true", help="replace CASE.npz if it exists")
    export.set_defaults(action=_export)

    compare = action("compare", "Compare your arrays: exit 0 if they agree, 1 if not.")
    compare.add_argument("case", type=Path, metavar="CASE.npz")
    compare.add_argument("theirs", type=Path, metavar="YOURS.npz", help="any of the case's outputs")
    compare.add_argument(
        "--precision",
        choices=["float64", "float32", "bf16"],
        help="of your arithmetic, if it is coarser than your arrays' values show",
    )
    compare.add_argument(
        "--declare",
        action="append",
        default=[],
        metavar="SETTING=VALUE",
        help="a convention in which you differ on purpose; can be repeated",
    )
    compare.add_argument("--json", action="store_true", help="print JSON, not a table")
    compare.set_defaults(action=_compare)

    listing = action("list", "List the conventions that can be diagnosed and declared.")
    listing.set_defaults(action=_list)


def run(options: Namespace) -> int | None:
    if isinstance(sys.stdout, TextIOWrapper):  # not every encoding has λ and ε
        sys.stdout.reconfigure(errors="backslashreplace")
    status: int | None = options.action(options)
    return status


def _export(options: Namespace) -> None:
    from ...crosscheck import make_case
    from ...files import destination

    path, inputs = options.case, [options.checkpoint] if options.checkpoint else []
    with destination(path, (".npz",), overwrite=options.overwrite, inputs=inputs) as temporary:
        case = make_case(
            options.preset,
            variant=options.variant,
            checkpoint=options.checkpoint,
            seed=options.seed,
        )
        case.save(temporary)
    print(f"Wrote {path}: {len(case.inputs)} inputs and {len(case.graph.axes)} outputs.")
    print(
        f"Save any of your outputs under the same names, then: "
        f"soundmhpe crosscheck compare {path} yours.npz"
    )


def _compare(options: Namespace) -> int:
    from ...crosscheck import compare

    report = compare(
        options.case, options.theirs, precision=options.precision, declare=options.declare
    )
    print(json.dumps(report.as_dict(), indent=2) if options.json else report)
    return AGREES if report.passed else DIFFERS


def _list(options: Namespace) -> None:
    from ...crosscheck.report import catalogue_table

    print(catalogue_table())
