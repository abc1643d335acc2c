"""Write the poses of a BVH, Motive CSV or npz file as npz: metres, z up, NaN where lost."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="BVH, Motive CSV or npz")
    add("out", type=Path, metavar="OUT.npz", help="will hold poses, fps, joints and people")
    add("--unit", help="if FILE states none: m, cm, mm, in or a number of metres")
    add("--up", choices=["y", "z"], help="FILE's vertical axis (default: z for npz, else inferred)")
    add("--overwrite", action="store_true", help="replace the output if it exists")


def run(options: Namespace) -> None:
    import numpy as np

    from ...data.pose_faults import not_upright
    from ...files import destination
    from ...formats.conventions import parse_unit
    from ...formats.poses import read_pose_file
    from ...skeleton import AMP_SKELETON

    unit = None if options.unit is None else parse_unit(options.unit)
    output = destination(options.out, (".npz",), overwrite=options.overwrite, inputs=[options.file])
    with output as temporary, temporary.open("wb") as file:
        capture = read_pose_file(options.file, unit=unit, up=options.up)
        if not options.up and (wrong := not_upright(capture.poses, AMP_SKELETON)):
            raise UserError(f"{options.file}: {wrong}. Give --up y, or --up z to leave them so")
        joints, names = AMP_SKELETON.joints, np.array(capture.people, str)
        np.savez(file, poses=capture.poses, fps=capture.fps, joints=joints, people=names)
    for note in capture.notes:
        print(note)
    frames, people = capture.poses.shape[:2]
    who = f" ({', '.join(capture.people)})" if capture.people else ""
    lost = np.isnan(capture.poses[..., 0]).sum() / max(capture.poses[..., 0].size, 1)
    print(
        f"Wrote {options.out}: {people} {'person' if people == 1 else 'people'}{who}, "
        f"{frames:,} frames at {capture.fps:g} fps, {lost:.1%} of joints lost or absent"
    )
