"""Write a simulated data set, laid out as a recorded one would be."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..options import add_simulation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    parser.add_argument("--minutes", type=float, required=True, help="of audio, in all")
    add_simulation(parser)
    parser.add_argument(
        "--room",
        choices=["usual", "unseen"],
        default="usual",
        help="unseen has three partitions in it, to test a model trained in the usual room",
    )
    parser.add_argument(
        "--take-seconds", type=float, default=2.4, help="the length of each take (default: 2.4)"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.set_defaults(placement="marks", lab="default")


def run(options: Namespace) -> None:
    from ...data.simulated import write_simulation
    from ...simulate import open_lab, plan_takes

    plans = plan_takes(
        minutes=options.minutes,
        placement=options.placement,
        seed=options.seed,
        take_seconds=options.take_seconds,
        motion=options.motion,
        lab=open_lab(options.lab),
        room=options.room,
    )
    print(f"Simulating {len(plans):,} takes, placement {options.placement}", flush=True)
    write_simulation(options.out, plans)
    if options.room == "unseen":
        print(f"Score a model on them with: soundmhpe evaluate CHECKPOINT {options.out}")
    else:
        print(f"Train on them with: soundmhpe train --data {options.out}")
