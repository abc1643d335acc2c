"""The model, its loss, the optimiser and the metrics, cut into named stages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from scipy.special import expit

from ...autograd import Tensor, ops
from ..evaluation.scores import NAMES as METRICS
from ..model.network import SoundMHPE
from .alternatives import front_end, layers, losses, metrics, optimiser, orders
from .catalogue import LAYERS, MASKED
from .conventions import Conventions

NETWORK = ("features", "tokens", "queries", *LAYERS, "heads", "estimate")
COSTS = "costs"  # of the matching; not in the case, but assignments are judged by them

SPECTROGRAM = ("batch", "frames", "channels", "mels")
TOKENS, QUERIES = ("batch", "tokens", "features"), ("batch", "queries", "features")


@dataclass(frozen=True, eq=False)
class Stage:
    name: str  # of its output
    part: str  # its kind, by which the catalogue refers to it
    function: Callable[..., Tensor]  # (conventions, *inputs)
    inputs: tuple[str, ...]
    axes: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()  # how the names of its parameters begin
    varying: int = 0  # how many of the inputs, from the first, the gradient flows back to

    @property
    def by_window(self) -> bool:
        """Whether it can run on a part of the batch."""
        return self.part in ("log_mel", *NETWORK)


def stages(model: SoundMHPE) -> list[Stage]:
    """Each comes after those that it depends on."""
    # The probe and the masks come first: they show plainly what a layer shows faintly.
    norm = model.encoder.blocks[0].tsa.norm
    probe = Stage(
        "probe.output",
        "probe",
        lambda choices, x: layers.normalise(norm, x),
        ("probe.input",),
        ("rows", "features"),
    )
    masks = [
        Stage(f"masks.{kind}", "masks", partial(orders.mask, model, kind), (), ("queries", "keys"))
        for kind in MASKED
    ]
    encoder = list(_encoder(model))
    decoder = _decoder(model, memory=encoder[-1].name)
    return [probe, *masks, *encoder, *decoder, *_loss(model), *_on_given_values(model)]


def _encoder(model: SoundMHPE) -> Iterator[Stage]:
    scales = range(len(model.layout.scales))
    for k, scale in zip(scales, model.layout.mel_scales, strict=True):
        function = partial(front_end.log_mel, scale)
        yield Stage(f"log_mel.{k}", "log_mel", function, ("audio",), SPECTROGRAM)
    for k in scales:
        inputs = f"log_mel.{k}", f"statistics.mean.{k}", f"statistics.deviation.{k}"
        yield Stage(f"features.{k}", "features", _standardise, inputs, SPECTROGRAM)
    features = tuple(f"features.{k}" for k in scales)
    weights = "encoder.stems.", "encoder.positions"
    yield Stage("tokens", "tokens", partial(orders.tokens, model), features, TOKENS, weights)
    yield from _layers(model, "encoder", ("tsa", "fsa", "ffn"), "tokens")


def _decoder(model: SoundMHPE, memory: str) -> Iterator[Stage]:
    embed, embeddings = partial(orders.queries, model), ("decoder.slots", "decoder.times")
    yield Stage("queries", "queries", embed, ("audio",), QUERIES, embeddings)
    blocks = list(_layers(model, "decoder", ("msa", "isa", "cross", "ffn"), "queries", memory))
    yield from blocks
    for name, axes, weights in (
        ("poses", ("batch", "slots", "frames", "coordinates"), "decoder.pose_head."),
        ("logits", ("batch", "slots"), "decoder.confidence_head."),
    ):
        function = partial(orders.head, model, name)
        yield Stage(name, "heads", function, (blocks[-1].name,), axes, (weights,), varying=1)
    yield Stage(
        "metres",
        "estimate",
        lambda choices, poses: Tensor(model.statistics.metres(poses.data)),
        ("poses",),
        ("batch", "slots", "frames", "joints", "xyz"),
    )
    yield Stage(
        "confidences",
        "estimate",
        lambda choices, logits: Tensor(expit(logits.data)),
        ("logits",),
        ("batch", "slots"),
    )


def _layers(
    model: SoundMHPE, half: str, kinds: tuple[str, ...], previous: str, memory: str = ""
) -> Iterator[Stage]:
    axes = TOKENS if half == "encoder" else QUERIES
    for index, block in enumerate(getattr(model, half).blocks):
        for kind in kinds:
            name = f"{half}.blocks.{index}.{kind}"
            inputs = (previous, memory) if kind == "cross" else (previous,)
            function = partial(layers.layer, model, block, kind)
            yield Stage(name, kind, function, inputs, axes, (f"{name}.",), varying=len(inputs))
            previous = name


def _loss(model: SoundMHPE) -> Iterator[Stage]:
    inputs = "poses", "logits", "truth"
    yield Stage(COSTS, "assignment", partial(losses.costs, model), inputs)
    assign = partial(losses.assignment, model)
    yield Stage("assignment", "assignment", assign, (*inputs, COSTS), ("batch", "people"))
    for term, function, (own, other) in (
        ("pose", losses.pose_loss, ("poses", "logits")),
        ("confidence", losses.confidence_loss, ("logits", "poses")),
    ):
        needs = own, "truth", "assignment", other
        yield Stage(f"loss.{term}", f"{term}_loss", partial(function, model), needs, varying=1)
    yield Stage("loss", "loss", losses.loss, ("loss.pose", "loss.confidence"), varying=2)


def _on_given_values(model: SoundMHPE) -> Iterator[Stage]:
    """The network's own gradients and poses would hide most of these stages' faults."""
    state = tuple(f"step.{name}" for name in optimiser.INPUTS)
    for name in optimiser.OUTPUTS:
        axes = () if name == "norm" else ("elements",)
        yield Stage(f"adamw.{name}", "adamw", partial(optimiser.step, name), state, axes)
    for name in METRICS:
        function = partial(metrics.metric, model.layout.skeleton, name)
        inputs = "scoring.metres", "scoring.confidences", "truth"
        yield Stage(f"metrics.{name}", name, function, inputs)


def _standardise(choices: Conventions, x: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    return ops.standardise(x, mean=mean.data, deviation=deviation.data, dtype=x.data.dtype)
