"""Train the variants on every fold, and write the paper's tables."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...presets import PRESETS
from ...variants import VARIANTS
from ..options import add_device, add_setting, given_options, open_and_announce

SETTINGS = ("preset", "data", "cache", "steps", "seed", "minutes", "placement")


def add_arguments(parser: ArgumentParser) -> None:
    add_device(parser)
    add = parser.add_argument
    out = Path("runs", "experiments")
    add("--out", type=Path, default=out, metavar="DIR", help="default: %(default)s")
    add("--preset", choices=PRESETS, default="quick", help="default: quick")
    add(
        "--variants",
        nargs="+",
        choices=VARIANTS,
        default=list(VARIANTS),
        metavar="NAME",
        help=f"default: all of {', '.join(VARIANTS)}",
    )
    add("--folds", nargs="+", metavar="FOLD", help="groups to test on, as in train (default: all)")
    add("--data", type=Path, metavar="DIR", help="a folder with a manifest (default: simulate)")
    add("--cache", type=Path, metavar="DIR", help="for --data's features (default: its cache/)")
    add("--steps", type=int, help="default: each variant's, at that preset")
    add("--seed", type=int, help="of the weights, the batches and the simulation (default: 0)")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="only print one command for each run")
    instead("--tables", action="store_true", help="only write the tables of the finished runs")
    simulation = parser.add_argument_group("without --data (defaults: the preset's)")
    simulation.add_argument("--minutes", type=float, help="of audio, over all three groups")
    add_setting(simulation)
    simulation.add_argument(
        "--motion", type=Path, metavar="DIR", help="also test on the motion in these BVH files"
    )


def run(options: Namespace) -> None:
    from ...experiments.grid import Grid
    from ...experiments.report import write_report

    if not options.tables:
        motion = given_options(options, ["motion"]).get("motion")
        grid = Grid(options.out, given_options(options, [*SETTINGS, "lab"]), motion)
        runs = grid.runs(options.variants, options.folds)
        grid.require_own()
        if options.list:
            for one in runs:
                print(_command(options, one.recipe.variant, one.group))
            return

        from ...experiments.worker import work_through

        backend = open_and_announce(options.device, options.precision)
        print(f"Data:     {runs[0].recipe.describe_data()}")
        print(f"Runs:     {len(runs)}, of which {sum(not grid.missing(r) for r in runs)} finished")
        try:
            left = work_through(grid, runs, backend)
        except KeyboardInterrupt:
            print("To go on, give the same command again.")
            raise
        if left:
            print(f"Other processes hold {len(left)} of the runs. Each adds its own to the tables.")
            return
    print(f"Tables:   {write_report(options.out)}, with a CSV file for each beside it")


def _command(options: Namespace, variant: str, group: str) -> str:
    from ...simulate import LABS

    given = given_options(options, ["out", *SETTINGS, "motion", "device", "precision"])
    if options.lab:
        given["lab"] = options.lab if options.lab in LABS else Path(options.lab).resolve()
    given |= {"variants": variant, "folds": group}
    return shlex.join(["soundmhpe", "experiments", *(f"--{k}={v}" for k, v in given.items())])
