"""The order of tokens and queries, and the masks that follow from it."""

import numpy as np

from ....autograd import Array, Tensor, ops
from ...model.decoder import Prediction
from ...model.network import SoundMHPE
from ..conventions import Conventions

SIBLING = {"tsa": "fsa", "fsa": "tsa", "msa": "isa", "isa": "msa"}


def tokens(model: SoundMHPE, choices: Conventions, *features: Tensor) -> Tensor:
    if choices.token_order == "channel-first":
        return model.encoder.embed([Tensor(x.data.swapaxes(1, 2), x.backend) for x in features])
    return ops.take(model.encoder.embed(features), rows=_token_order(model, choices))


def queries(model: SoundMHPE, choices: Conventions, audio: Tensor) -> Tensor:
    batch = Tensor(np.zeros_like(audio.data[:, :1, :1]), audio.backend)
    order = _query_order(model, choices, instance_first=choices.instance_query == "first-moved")
    return ops.take(batch + model.decoder.embed(), rows=order)


def head(model: SoundMHPE, name: str, choices: Conventions, x: Tensor) -> Tensor:
    order = _query_order(model, choices, instance_first=choices.instance_query != "last")
    prediction: Prediction = model.decoder.read_out(ops.take(x, rows=np.argsort(order)))
    return prediction.poses if name == "poses" else prediction.logits


def mask(model: SoundMHPE, kind: str, choices: Conventions) -> Tensor:
    allowed = grouping(model, kind, choices).allowed
    return Tensor(allowed if choices.mask_sense == "allowed" else ~allowed)


def grouping(model: SoundMHPE, kind: str, choices: Conventions) -> ops.Grouping:
    """Who attends to whom in TSA, FSA, MSA or ISA."""
    block: object
    if kind in ("tsa", "fsa"):
        block, groups, order = (
            model.encoder.blocks[0],
            choices.encoder_groups,
            _token_order(model, choices),
        )
    else:
        block, groups, order = (
            model.decoder.blocks[0],
            choices.decoder_groups,
            _query_order(model, choices),
        )
    if choices.mask == "none" or (kind, groups) == ("isa", "isa-sees-own-slot"):
        return ops.Grouping.everything(len(order), len(order))
    ours = getattr(block, SIBLING[kind] if groups == "swapped" else kind).grouping
    labels = ours.keys[order]
    inverted = choices.mask == "inverted" and np.ptp(labels) > 0  # or no key would be left
    return ops.Grouping(labels, labels, others=ours.others != inverted)


def _token_order(model: SoundMHPE, choices: Conventions) -> Array:
    """For each of their tokens, its index among ours."""
    order = np.arange(model.encoder.tokens)
    if choices.token_order == "time-first":
        return order
    rows = [scale.rows(model.config.frames_in) for scale in model.layout.scales]
    scales = np.split(order.reshape(sum(rows), -1), np.cumsum(rows)[:-1])
    return np.concatenate([scale.T.ravel() for scale in scales])


def _query_order(model: SoundMHPE, choices: Conventions, instance_first: bool = False) -> Array:
    queries = len(model.decoder.blocks[0].msa.grouping.queries)
    order: Array = np.arange(queries).reshape(model.config.slots, -1)
    if instance_first:
        order = np.roll(order, 1, axis=1)
    return (order if choices.query_order == "slot-first" else order.T).ravel()
