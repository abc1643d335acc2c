"""Where a trained model's queries look: the weights of the decoder's cross-attention."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ...autograd import Array, Tensor, no_grad
from ..errors import UserError
from ..model.base import PoseModel
from ..model.network import SoundMHPE


class CrossAttention(NamedTuple):
    weights: Array  # (windows, decoder blocks, heads, queries, tokens); each query's sum to 1
    confidences: Array  # (windows, slots)


def cross_attention(model: PoseModel, features: Sequence[Array]) -> CrossAttention:
    """For (windows, rows, channels, width) of each scale, as the model takes them.

    Queries are nested by slot, then frame, with each slot's instance query last. Tokens are nested
    by scale, then time, then channel. No kernel keeps the weights, so this runs on the reference.
    """
    if model.architecture != SoundMHPE.architecture:
        raise UserError(f"only the paper's decoder can be shown, not {model.architecture}'s")
    named = model.parameters.unpack(model.parameters.values)
    plain = SoundMHPE.with_weights(model.config, model.layout, model.statistics, named)

    def by_head(x: Array) -> Array:
        return x.reshape(*x.shape[:2], model.config.heads, -1).swapaxes(1, 2)

    weights = []
    with no_grad():
        memory = plain.encoder(plain.standardise([Tensor(x) for x in features]), None)
        queries = plain.decoder.embed()
        for block in plain.decoder.blocks:
            q = by_head(block.cross.q(block.isa(block.msa(queries, None), None)).data)
            k = by_head(block.cross.kv(memory).data[..., : model.config.width])
            weights.append(softmax(q @ k.mT / math.sqrt(q.shape[-1]), axis=-1))
            queries = block(queries, memory, None)
        return CrossAttention(
            np.stack(weights, 1), expit(plain.decoder.read_out(queries).logits.data)
        )
