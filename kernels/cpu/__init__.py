"""The `cpu` backend: Numba kernels and BLAS in float32, with a batch's shards on all cores."""

from functools import cache

import numpy as np

from ...autograd import Backend, ops, optimiser, runtime, tape
from ...autograd.acoustics import sum_paths, sum_plane_waves, transmission
from ...autograd.ops.matching import match
from . import (
    acoustics,
    adamw,
    attention,
    batch_norm,
    convolutional,
    distance,
    dropout,
    gather,
    gradients,
    layer_norm,
    linear,
    log_mel,
    matching,
    standardise,
    threads,
)


@cache
def cpu_backend() -> Backend:
    return Backend(
        "cpu",
        np.dtype(np.float32),
        kernels={
            ops.add_layer_norm.definition: layer_norm.add_layer_norm,
            ops.attention.definition: attention.attention,
            ops.convolve.definition: convolutional.convolve,
            ops.dropout.definition: dropout.dropout,
            ops.joint_distance.definition: distance.joint_distance,
            ops.leaky_batch_norm.definition: batch_norm.leaky_batch_norm,
            ops.linear.definition: linear.linear,
            ops.log_mel.definition: log_mel.log_mel,
            ops.max_pool.definition: convolutional.max_pool,
            ops.standardise.definition: standardise.standardise,
            match: matching.match,
            sum_paths: acoustics.sum_paths,
            sum_plane_waves: acoustics.sum_plane_waves,
            transmission: acoustics.transmission,
            optimiser.adamw: adamw.adamw,
            runtime.gather: gather.gather,
            runtime.map_shards: threads.map_shards,
            runtime.sum_shards: threads.sum_shards,
            tape.accumulate: gradients.accumulate,
        },
    )
