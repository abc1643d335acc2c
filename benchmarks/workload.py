"""What is computed: sizes and seeded inputs, which every contender makes alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soundmhpe.autograd import REFERENCE, Array, Backend
from soundmhpe.refimpl.data.dataset import Dataset, Take
from soundmhpe.refimpl.layout import AMP_LAYOUT
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.model.network import SoundMHPE
from soundmhpe.refimpl.recording import CHANNELS, SAMPLE_RATE, SAMPLES_PER_FRAME

LEARNING_RATE = 5e-5
PEOPLE = 3
FRAMES = 1200
Job = Callable[[], Sequence[Any]]
Mode = frozenset[str]  # of the words in `rows.MODES`
PLAIN: Mode = frozenset()


@dataclass(frozen=True)
class Workload:
    device: str
    precision: str
    config: ModelConfig
    windows: int = 1
    seconds: float = 60  # of audio, for the log-mel alone

    def model(self, backend: Backend = REFERENCE) -> SoundMHPE:
        return SoundMHPE(self.config, backend=backend)

    def dataset(self) -> Dataset:
        """A minute of noise, with one, two and three people in the paper's proportions."""
        features = tuple(
            _noise(index, scale.rows(FRAMES), CHANNELS, scale.width)
            for index, scale in enumerate(AMP_LAYOUT.scales)
        )
        poses = _noise(3, FRAMES, PEOPLE, len(AMP_LAYOUT.skeleton.joints), 3)
        poses[: FRAMES * 3 // 5, 1] = poses[: FRAMES * 4 // 5, 2] = poses[::7, :, 4] = np.nan
        return Dataset(AMP_LAYOUT, features, poses, (Take("noise", "a", 0, FRAMES, PEOPLE),))

    def batches(self) -> Array:
        """The first frames of the windows of 16 batches."""
        starts = np.arange(0, FRAMES - self.config.frames_in + 1, AMP_LAYOUT.stride)
        return np.random.default_rng(0).choice(starts, (16, self.windows))

    def features(self) -> list[Array]:
        return [
            _noise(index, self.windows, scale.rows(self.config.frames_in), CHANNELS, scale.width)
            for index, scale in enumerate(AMP_LAYOUT.scales)
        ]

    def waveforms(self) -> Array:
        return _noise(0, self.windows, CHANNELS, self.config.frames_in * SAMPLES_PER_FRAME)

    def recording(self) -> Array:
        """(channels, samples), cut to whole STFT windows of every scale."""
        longest = AMP_LAYOUT.stride * SAMPLES_PER_FRAME
        return _noise(0, CHANNELS, round(self.seconds * SAMPLE_RATE / longest) * longest)


@dataclass
class Side:
    """A library. Subclasses add a method for each job, which returns the call to be timed."""

    workload: Workload
    mode: Mode = PLAIN

    def wait(self) -> None:
        """Return when the device has finished all that it was given."""

    def fetch(self, result: Any) -> Array:
        """A host copy of one of a job's results."""
        return np.array(result)

    def free_gpu_memory(self) -> int:
        """As the driver sees it, so that pools, graphs and workspaces count alike for all."""
        raise NotImplementedError


def _noise(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
