"""Windows of a data set, delivered to a step on its device."""

from ...autograd import Array, Tensor
from ...autograd.runtime import fits, gather
from ..model.base import PoseModel
from .dataset import Dataset


class Feed:
    """Holds the data on the device if it fits, so that a step is sent only row numbers.

    Otherwise, or without `resident`, the host gathers each batch and sends that. `inputs` is the
    host's half of either way; `features` and `poses` are the step's half.
    """

    def __init__(self, data: Dataset, model: PoseModel, *, resident: bool = True) -> None:
        self.backend, self.config, self.scales = model.backend, model.config, data.layout.scales
        self.arrays = [*data.features, data.poses]
        self.counts = [scale.rows(self.config.frames_in) for scale in self.scales]
        self.counts.append(self.config.frames_out)
        size = sum(array.nbytes for array in self.arrays)
        self.resident = resident and self.backend.implementation(fits)(size)
        if self.resident:
            self.arrays = [self.backend.array(array) for array in self.arrays]

    def inputs(self, starts: Array) -> list[Array]:
        """Host arrays that stand for the windows beginning at the frames `starts`."""
        firsts = [(starts / scale.frames).round().astype(starts.dtype) for scale in self.scales]
        firsts.append(starts + self.config.frames_in - self.config.frames_out)
        if self.resident:
            return firsts
        return list(map(gather, self.arrays, firsts, self.counts))

    def features(self, inputs: tuple[Array, ...], shard: slice) -> list[Tensor]:
        return [
            Tensor(self._windows(index, inputs[index][shard]), self.backend)
            for index in range(len(self.scales))
        ]

    def poses(self, inputs: tuple[Array, ...]) -> Array:
        """(windows, N_out, people, joints, 3), in metres."""
        return self._windows(-1, inputs[-1])

    def _windows(self, index: int, sent: Array) -> Array:
        if not self.resident:
            return sent
        return self.backend.implementation(gather)(self.arrays[index], sent, self.counts[index])
