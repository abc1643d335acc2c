"""What the self-test compares: each kernel at the paper's shapes and at odd ones, then steps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...autograd import Array, Backend, Operation, ops
from ...autograd.ops.matching import count_known, match
from ...autograd.ops.rearranging import top_k
from ...autograd.optimiser import AdamWSettings, adamw
from ...autograd.parameters import update_average
from ...autograd.runtime import gather
from ..layout import AMP_LAYOUT
from ..model.config import ModelConfig
from ..model.decoder import decoder_groupings
from ..model.encoder import encoder_groupings
from . import routines
from .baselines import BASELINES, compare_baseline_prediction, compare_baseline_training
from .findings import EXACT, Finding, normal
from .operations import (
    ATTENTION_TOLERANCE,
    LOG_MEL_TOLERANCE,
    TOLERANCE,
    compare_operation,
    sparse_upstream,
    standardise,
)
from .steps import compare_prediction, compare_training
from .training import SMALL_CONFIG, SMALL_LAYOUT

DType = np.dtype[Any]
Subject = Operation | Callable[..., Any] | None  # what a kernel replaces; None for a step
PAPER = ModelConfig()
TOKENS, QUERIES, WIDTH = 168, 135, PAPER.width
_TSA, _FSA = encoder_groupings(AMP_LAYOUT, PAPER.frames_in)
_MSA, _ISA = decoder_groupings(PAPER)
_CROSS = ops.Grouping.everything(QUERIES, TOKENS)
PAPER_GROUPINGS = {"TSA": _TSA, "FSA": _FSA, "MSA": _MSA, "ISA": _ISA, "cross": _CROSS}


class Check(NamedTuple):
    name: str
    subject: Subject
    compare: Callable[[Backend], Iterator[Finding]]


def checks(dtype: DType) -> Iterator[Check]:
    for family in (_basics, _linears, _layers, _attentions, _learning, _convolutional, _orders):
        yield from family(dtype)
    yield from _spectrograms()
    yield from _steps()


def _check(
    name: str, subject: Subject, compare: Callable[..., Any], *given: Any, **more: Any
) -> Check:
    return Check(name, subject, lambda backend: compare(backend, *given, **more))


def _operation(name: str, operation: Operation, *inputs: Array, **settings: Any) -> Check:
    name = f"{operation.name}, {name}"
    return _check(name, operation, compare_operation, operation, *inputs, **settings)


def _routine(name: str, routine: routines.Routine, *given: Any) -> Check:
    return _check(f"{routine.__name__}, {name}", routine, routines.compare_exactly, routine, *given)


def _normals(dtype: DType, *shapes: tuple[int, ...]) -> list[Array]:
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def _basics(dtype: DType) -> Iterator[Check]:
    for name, shape in {"paper": (2, TOKENS, WIDTH), "odd": (3, 7, 21)}.items():
        x, other, shared = _normals(dtype, shape, shape, shape[1:])
        yield _operation(name, ops.add, x, shared)
        yield _operation(name, ops.multiply, x, shared[:, :1])
        yield _operation(name, ops.scale, x, by=-1.7)
        yield _operation(name, ops.total, x)
        yield _operation(name, ops.select, x, axis=1, start=2, stop=5)
        yield _operation(name, ops.concatenate, x, other[:, :3], other[:, 3:], x, axis=1)


def _linears(dtype: DType) -> Iterator[Check]:
    # cuBLASLt chooses by shape, and for a large batch it splits the sum of a weight's gradient.
    for name, (rows, inputs, outputs) in {
        "batch 32": (32 * TOKENS, WIDTH, 3 * WIDTH),
        "batch 256": (256 * TOKENS, WIDTH, WIDTH),
        "poses": (32 * PAPER.slots * PAPER.frames_out, WIDTH, AMP_LAYOUT.coordinates),
        "confidences": (32 * PAPER.slots, WIDTH, 1),
        "odd": (35, 67, 18),
    }.items():
        shapes = (rows, inputs), (outputs, inputs), (outputs,)
        # A float32 sum that is taken in one sequence strays by about 2⁻²⁴ √rows.
        tolerance = max(TOLERANCE[dtype.name], 4 * 2**-24 * rows**0.5)
        yield _operation(name, ops.linear, *_normals(dtype, *shapes), tolerance=tolerance)
    for name, (inputs, outputs) in {"paper": (WIDTH, PAPER.ffn_width), "odd": (21, 7)}.items():
        # Whole numbers and a half: no sum is so near zero that rounding decides the ReLU.
        whole = _normals(np.dtype(float), (2, QUERIES, inputs), (outputs, inputs), (outputs,))
        x, weight, bias = (np.round(4 * array) for array in whole)
        arrays = (array.astype(dtype) for array in (x, weight, bias + 0.5))
        upstream = sparse_upstream(0.3)
        yield _operation(f"ReLU, {name}", ops.linear, *arrays, relu=True, upstream=upstream)


def _layers(dtype: DType) -> Iterator[Check]:
    seeds = np.array([0, 2**32 - 1, 77], np.uint32)
    for name, x_windows, tokens, width in [("paper", 3, TOKENS, WIDTH), ("odd", 1, 19, 45)]:
        shapes = (x_windows, tokens, width), (3, tokens, width), (width,), (width,)
        x, *others = _normals(dtype, *shapes)
        yield _operation(name, ops.add_layer_norm, x, *others, epsilon=1e-5)
        yield _operation(name, ops.dropout, x, rate=0.3, seeds=seeds, site=5)
        raw, mean, spread = _normals(np.dtype(np.float32), x.shape, (width,), (width,))
        units = {"mean": mean, "deviation": 1 + spread**2}
        yield _check(
            f"standardise, {name}", ops.standardise, compare_operation, standardise, raw, **units
        )


def projections(
    dtype: DType, grouping: ops.Grouping, width: int, *, shared: bool = False
) -> list[Array]:
    """Attention's inputs for two windows, which may share their queries."""
    queries, keys = len(grouping.queries), len(grouping.keys)
    if queries == keys and not shared:
        return [normal((2, queries, 3 * width), dtype)]
    q_shape = (1 if shared else 2, queries, width)
    return [normal(q_shape, dtype), normal((2, keys, 2 * width), dtype)]


def _attentions(dtype: DType) -> Iterator[Check]:
    def attention(name: str, grouping: ops.Grouping, heads: int, head: int, live: float) -> Check:
        return _operation(
            name,
            ops.attention,
            *projections(dtype, grouping, heads * head, shared=name.endswith("shared")),
            grouping=grouping,
            heads=heads,
            tolerance=ATTENTION_TOLERANCE[dtype.name],
            upstream=sparse_upstream(live),
        )

    for name, grouping in PAPER_GROUPINGS.items():
        live = 0.3 if name == "ISA" else 1
        yield attention(name, grouping, PAPER.heads, WIDTH // PAPER.heads, live)
    uneven = ops.Grouping(np.arange(37) % 3, np.arange(21) % 4, others=True)
    yield attention("odd, shared", uneven, 3, 16, 0.7)
    yield attention("odd head size", uneven, 3, 5, 0.7)  # no tensor core takes it


def _spectrograms() -> Iterator[Check]:
    scales = {f"window {scale.window}": scale for scale in AMP_LAYOUT.mel_scales}
    for name, scale in (scales | {"odd": ops.MelScale(8000, 75, 7)}).items():
        audio = normal((2, 3, 2 * scale.window + 8), np.float32)
        yield _operation(name, ops.log_mel, audio, scale=scale, tolerance=LOG_MEL_TOLERANCE)
        if name in ("window 2400", "odd"):
            yield _operation(
                name, ops.mel_intensity, audio, scale=scale, tolerance=LOG_MEL_TOLERANCE
            )


def _learning(dtype: DType) -> Iterator[Check]:
    paper = (3, PAPER.slots - 3, PAPER.frames_out, AMP_LAYOUT.coordinates)
    for name, sizes in {"paper": paper, "odd": (7, 0, 3, 9)}.items():
        poses, logits, targets = scene = routines.scene(dtype, *sizes)
        slots = routines.matched(EXACT, *(array.astype(float) for array in scene))
        count = np.array(3, np.float32)
        yield _check(f"match, {name}", match, routines.compare_matching, *scene)
        yield _routine(name, count_known, targets)
        known = {"targets": targets, "slots": slots, "count": count}
        yield _operation(name, ops.pose_error, poses, **known)
        yield _operation(name, ops.joint_distance, poses, **known, root=(0, 2))
        yield _operation(name, ops.confidence_error, logits, slots=slots, count=2)
        yield _operation(name, ops.focal_error, logits, slots=slots, count=count, per_person=2)

    settings = AdamWSettings(weight_decay=0.3, beta2=0.95, epsilon=0.01)
    for name, width in {"paper": 512, "odd": 21}.items():
        rows, first = normal((41, width), np.float32), np.array([17, 0, 5], np.int64)
        yield _routine(name, gather, rows, first, 24)
        buffers = routines.adamw_buffers(rows.size)
        yield _check(f"adamw, {name}", adamw, routines.compare_adamw, buffers, 3, settings)


def _convolutional(dtype: DType) -> Iterator[Check]:
    for name, shape, patch, outputs in [
        ("first stage", (2, 24, 128, 7), (3, 3), 64),
        ("third stage", (2, 24, 32, 128), (3, 3), 256),
        ("odd", (3, 6, 5, 9), (2, 3), 7),
    ]:
        channels = shape[-1]
        x, weight, bias = _normals(dtype, shape, (outputs, *patch, channels), (outputs,))
        yield _operation(name, ops.convolve, x, weight, bias)
        yield _operation(name, ops.max_pool, x, axis=1)
        average, latest = _normals(np.dtype(np.float32), (2, channels), (2, channels))
        inputs = x, *_normals(dtype, (channels,), (channels,))
        for kind, fixed in {"measured": None, "fixed": np.exp(average)}.items():
            settings = {"slope": 0.01, "epsilon": 1e-5, "fixed": fixed}
            yield _operation(f"{kind}, {name}", ops.leaky_batch_norm, *inputs, **settings)
        latest[1, 0] = np.inf
        yield _check(f"average, {name}", update_average, routines.compare_average, average, latest)


def _orders(dtype: DType) -> Iterator[Check]:
    for name, shape, count in [("WiFi", (2, 180, WIDTH), 100), ("odd", (3, 7, 5, 3), 4)]:
        x, scores = normal(shape, dtype), np.round(normal(shape[:2], float), 1)  # with ties
        scores[0, 5] = np.nan
        yield _routine(name, top_k, scores.astype(dtype), count)
        yield _operation(name, ops.take, x, rows=top_k(scores, count))
        yield _operation(name, ops.swap, x, axis=len(shape) - 3)


def _steps() -> Iterator[Check]:
    small = replace(SMALL_CONFIG, dropout=0.2), SMALL_LAYOUT
    batches = [([0, 16], 1e-4), ([12, 4], 3e-4), ([8, 8], 2e-4)]
    for name, model in {"odd": small, "paper": (PAPER, AMP_LAYOUT)}.items():
        yield _check(f"training, {name}", None, compare_training, *model, batches)
        yield _check(f"prediction, {name}", None, compare_prediction, *model, 1)
    for name, config in BASELINES.items():
        yield _check(f"training, {name}", None, compare_baseline_training, config, batches)
        yield _check(f"prediction, {name}", None, compare_baseline_prediction, config)
