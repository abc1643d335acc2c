"""One training step: gather, forward, match, loss, backward, clip, AdamW."""

from ...autograd import Array, backward
from ...autograd.optimiser import AdamW
from ...autograd.runtime import Step, record, sum_shards
from ..data.feed import Feed
from ..model.base import PoseModel
from ..model.loss import BatchSize


def training_step(model: PoseModel, optimiser: AdamW, feed: Feed) -> Step:
    """`step(schedule, seeds, *feed.inputs(starts))`, which returns the loss and gradient norm.

    `schedule` is float64 (learning rate, step number); `seeds` are uint32, one a window. Shapes
    are static and nothing is read back to the host, so a GPU replays it all as one graph.
    """
    backend = model.backend
    tied = bool(model.parameters.running)  # batch statistics make the whole batch one item

    def step(schedule: Array, seeds: Array, *inputs: Array) -> tuple[Array, Array]:
        targets = model.targets(feed.poses(inputs))
        whole = BatchSize.of(targets, backend)

        def learn_from(shard: slice, gradients: Array) -> Array:
            shard = slice(None) if tied else shard
            loss = model.loss(feed.features(inputs, shard), seeds[shard], targets[shard], whole)
            backward(loss, into=model.parameters.views(gradients))
            return loss.data

        loss = backend.implementation(sum_shards)(
            learn_from, 1 if tied else whole.windows, model.window_size, optimiser.gradients
        )
        norm = optimiser.step(loss, schedule)
        model.parameters.update_averages(loss, norm)
        return loss, norm

    return backend.implementation(record)(step)
