"""One training step: forward, loss, backward, clip, update."""

from ...autograd import Array, backward
from ...autograd.optimiser import AdamW
from ...autograd.runtime import ShardWork, Step, record, sum_shards
from ..data.feed import Feed
from ..model.base import PoseModel
from ..model.loss import BatchSize


def training_step(model: PoseModel, optimiser: AdamW, feed: Feed) -> Step:
    """`step(rate_and_step, seeds, *feed.inputs(starts))`, which returns the loss and gradient norm.

    `rate_and_step` is float64 (learning rate, step number); `seeds` are uint32, one a window.
    Shapes are static and nothing is read back to the host, so a GPU replays it all as one graph.
    """
    backend, parameters = model.backend, model.parameters

    def step(rate_and_step: Array, seeds: Array, *inputs: Array) -> tuple[Array, Array]:
        targets = model.targets(feed.poses(inputs))
        whole = BatchSize.of(targets, backend)

        def loss_and_gradients(shard: slice, gradients: Array) -> Array:
            features = feed.features(inputs, shard)
            loss = model.loss(features, seeds[shard], targets[shard], whole)  # forward and loss
            backward(loss, into=parameters.views(gradients))
            return loss.data

        loss = _sum_over_batch(loss_and_gradients, model, whole.windows, optimiser.gradients)
        norm = optimiser.clip_and_update(loss, rate_and_step)
        parameters.update_averages(loss, norm)
        return loss, norm

    return backend.implementation(record)(step)


def _sum_over_batch(work: ShardWork, model: PoseModel, windows: int, gradients: Array) -> Array:
    """The `cpu` device gives each thread a few windows, unless batch norm needs them together."""
    add_up = model.backend.implementation(sum_shards)
    if model.parameters.running:
        return add_up(lambda _, into: work(slice(None), into), 1, model.window_size, gradients)
    return add_up(work, windows, model.window_size, gradients)
