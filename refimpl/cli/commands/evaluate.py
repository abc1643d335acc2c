"""Score a checkpoint on a data set, beside two blind controls."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import UserError
from ..options import add_device, open_and_announce

if TYPE_CHECKING:
    from ...data.dataset import Dataset
    from ...model.base import PoseModel


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT")
    add("data", type=Path, metavar="DIR", help="a folder with a manifest, or Person-in-WiFi 3D")
    add("--group", help="default: the one held out, if trained on this data; else all")
    add("--json", type=Path, metavar="FILE", help="also write the metrics here")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--cache", type=Path, metavar="DIR", help="for the features (default: DIR/cache)")
    add_device(parser)


def run(options: Namespace) -> None:
    from ...files import destination

    path = options.json
    output = destination(path, (".json",), overwrite=options.overwrite) if path else nullcontext()
    with output as temporary:
        metrics = _score(options)
        if temporary:
            temporary.write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n", "utf-8")


def open_data(folder: Path, model: "PoseModel", cache: Path | None) -> "Dataset":
    """The data set in `folder`, of the kind that `model` takes."""
    from ...data.folder import open_dataset
    from ...data.wifi import WIFI_LAYOUT, open_wifi

    if model.layout == WIFI_LAYOUT:
        return open_wifi(folder, cache=cache)
    return open_dataset(folder, model.layout, model.backend, cache=cache)


def _score(options: Namespace) -> dict[str, Any]:
    from ...data.wifi import WIFI_LAYOUT
    from ...evaluation.evaluate import evaluate
    from ...evaluation.oracle import describe_oracle, oracle_mpjpe
    from ...evaluation.table import metrics_table
    from ...training.checkpoint import load_model
    from ...training.provenance import holds_all_training_takes, training_groups

    backend = open_and_announce(options.device, options.precision)
    model = load_model(options.checkpoint, backend)
    data = open_data(options.data, model, options.cache)
    if options.group not in (None, *data.groups):
        raise UserError(
            f"there is no group {options.group!r}: give one of {', '.join(data.groups)}"
        )
    trained = training_groups(data, model)
    unseen = [group for group in data.groups if group not in trained]
    groups = [options.group] if options.group else unseen or data.groups
    held_out: bool | None = set(groups).isdisjoint(trained)
    if held_out and not (trained and holds_all_training_takes(data, model)):
        held_out = None
    data = data.only(take for take in data.takes if take.group in groups)

    verdict = {
        True: "held out from training",
        False: "TRAINED ON, so these figures say nothing of new people",
        None: "NOT KNOWN to be unseen: if any of these people were in training, choose a --group",
    }[held_out]
    metrics = evaluate(model, data) | {"held_out": held_out}
    print(f"Scored:   group {', '.join(groups)}; {data.minutes:.1f} min; {verdict}")
    print(f"\n{metrics_table(metrics)}")
    if model.layout == WIFI_LAYOUT:
        metrics["oracle_mpjpe_mm"] = oracle = oracle_mpjpe(model, data)
        print(f"\n{describe_oracle(oracle)}")
    return metrics
