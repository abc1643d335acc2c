"""The cross-attention weights, and what their picture shows."""

import numpy as np
import pytest
from toy import CONFIG, LAYOUT, toy_data

from soundmhpe.refimpl import SoundMHPE
from soundmhpe.refimpl.crosscheck import make_case
from soundmhpe.refimpl.evaluation.attention import CrossAttention, cross_attention
from soundmhpe.refimpl.views import attention


def test_the_weights_are_those_of_pytorch():
    pytest.importorskip("torch")
    import crosscheck_torch

    case, theirs = make_case(), []
    port = crosscheck_torch.Port(case)
    for block in port.model.decoder.blocks:
        block.cross.register_forward_hook(
            lambda layer, inputs, _: theirs.append(
                layer.mha(*inputs, inputs[1], average_attn_weights=False)[1].detach().numpy()
            )
        )
    confidences = port.network()["confidences"].detach().numpy()
    ours = cross_attention(case.graph.model, [case[f"log_mel.{k}"] for k in range(3)])
    np.testing.assert_allclose(ours.weights, np.stack(theirs, 1), rtol=1e-3)
    np.testing.assert_allclose(ours.confidences, confidences, rtol=1e-4)


def test_the_picture_follows_the_confident_slots_frame_by_frame(monkeypatch):
    weights = np.zeros((1, 1, 2, 3, 3, 6, 2))  # slots, their queries; 4 + 2 rows, channels
    weights[..., 0, 0] = 1
    weights[0, 0, :, 1, :2] = 0
    weights[0, 0, :, 1, 0, 2, 1] = weights[0, 0, :, 1, 1, 5, 0] = 1
    found = CrossAttention(weights.reshape(1, 1, 2, 9, 12), np.array([[0, 0.8, 0]]))
    monkeypatch.setattr(attention, "cross_attention", lambda *_: found)
    fine, coarse = attention.attention_by_time(SoundMHPE(CONFIG, LAYOUT), toy_data(1, frames=4))
    assert fine.tolist() == [[[0, 0, 6, 0], [0, 0, 0, 0]]]
    assert coarse.tolist() == [[[0, 0], [0, 6]]]
