"""The residual sum and LayerNorm, in one pass over memory."""

import numpy as np

from ...autograd import Array
from ...autograd.tensor import Result
from .buffers import empty
from .gil import leave_python, rejoin_python
from .jit import dense, kernel, rows_of


def add_layer_norm(x: Array, branch: Array, gain: Array, bias: Array, *, epsilon: float) -> Result:
    if x.shape[1:] != branch.shape[1:] or len(x) not in (1, len(branch)):
        x, branch = (array.copy() for array in np.broadcast_arrays(x, branch))
    if not gain.shape == bias.shape == branch.shape[-1:]:
        raise ValueError(f"a gain {gain.shape} and bias {bias.shape} do not fit {branch.shape}")
    shape, gain = branch.shape, dense(gain)
    x, branch = rows_of(x), rows_of(branch)
    y, moments = empty(*branch.shape), empty(len(branch), 2)
    _forward(x, branch, gain, dense(bias), np.float32(epsilon), y, moments)

    def backward(dy: Array) -> tuple[Array, Array, Array, Array]:
        dsummed = empty(*shape)
        dgain, dbias = _backward(rows_of(dy), x, branch, moments, gain, rows_of(dsummed))
        return dsummed, dsummed, dgain, dbias

    return y.reshape(shape), backward


@kernel
def _forward(
    x: Array, branch: Array, gain: Array, bias: Array, epsilon: np.float32, y: Array, moments: Array
) -> None:
    leave_python()
    width = len(gain)
    share = np.float32(1 / width)
    summed = np.empty(width, np.float32)
    for row in range(len(branch)):
        residual = row % len(x)
        mean = variance = np.float32(0)
        for i in range(width):
            summed[i] = x[residual, i] + branch[row, i]
            mean += summed[i]
        mean *= share
        for i in range(width):
            variance += (summed[i] - mean) * (summed[i] - mean)
        scale = np.float32(1) / np.sqrt(variance * share + epsilon)
        moments[row, 0], moments[row, 1] = mean, scale
        for i in range(width):
            y[row, i] = (summed[i] - mean) * scale * gain[i] + bias[i]
    rejoin_python()


@kernel
def _backward(
    dy: Array, x: Array, branch: Array, moments: Array, gain: Array, dsummed: Array
) -> tuple[Array, Array]:
    leave_python()
    width = len(gain)
    share = np.float32(1 / width)
    dgain, dbias = np.zeros(width, np.float32), np.zeros(width, np.float32)
    normal = np.empty(width, np.float32)  # made again from the inputs, which the graph holds anyway
    for row in range(len(dy)):
        residual, mean, scale = row % len(x), moments[row, 0], moments[row, 1]
        for i in range(width):
            normal[i] = (x[residual, i] + branch[row, i] - mean) * scale
        along_mean = along_variance = np.float32(0)
        for i in range(width):
            product = dy[row, i] * normal[i]
            along_mean += dy[row, i] * gain[i]
            along_variance += product * gain[i]
            dgain[i] += product
            dbias[i] += dy[row, i]
        along_mean *= share
        along_variance *= share
        for i in range(width):
            kept = dy[row, i] * gain[i] - along_mean - normal[i] * along_variance
            dsummed[row, i] = kept * scale
    rejoin_python()
    return dgain, dbias
