"""Train on Person-in-WiFi 3D as the paper does: no STFT, and windows of T = 4 frames.

    python examples/train_wifi.py DIR              # the folder with train_data and test_data
    python examples/train_wifi.py DIR --compare    # Yan at T = 1 and T = 4, against ours at T = 4

It needs the `wifi` extra. docs/wifi.md describes the files.
"""

from argparse import ArgumentParser
from pathlib import Path

from soundmhpe.refimpl import PRESETS, claim_folder, metrics_table, new_folder
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.options import add_device, add_variant, open_and_announce
from soundmhpe.refimpl.data.wifi import open_wifi
from soundmhpe.refimpl.evaluation.oracle import describe_oracle
from soundmhpe.refimpl.experiments.wifi import compare_on_wifi, train_on_wifi, wifi_preset


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("data", type=Path, metavar="DIR", help="holds train_data and test_data")
    add("--cache", type=Path, metavar="DIR", help="for the features (default: DIR/cache)")
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add("--preset", choices=PRESETS, default="paper", help="sizes and schedule (default: paper)")
    add("--steps", type=int, help="default: the preset's")
    add("--resume", action="store_true", help="go on with the run in --out")
    add_variant(parser)
    add("--compare", action="store_true", help="train the paper's three models, and write a table")
    add_device(parser)
    options = parser.parse_args(arguments)
    if options.resume and not options.out:
        parser.error("--resume needs --out")
    if options.compare and options.variant:
        parser.error("--compare chooses its own variants")

    with plain_errors():
        preset = wifi_preset(options.variant or "soundmhpe", options.preset, options.steps)
        backend = open_and_announce(options.device, options.precision)
        data = open_wifi(options.data, cache=options.cache)
        out = options.out or new_folder("wifi")
        if options.compare:
            print(f"Output:   {out}; if this is stopped, go on with --out {out}")
            page = compare_on_wifi(data, options.preset, options.steps, backend, out)
            print(f"The table is in {page}, and as CSV beside it")
            return
        with claim_folder(out, resume=options.resume) as folder:
            metrics = train_on_wifi(data, preset, backend, folder)
        print(f"\n{metrics_table(metrics)}\n")
        print(describe_oracle(metrics["oracle_mpjpe_mm"]))
        print(f"The checkpoint, metrics.json, loss.png and poses.gif are in {out}")


if __name__ == "__main__":
    main()
