"""Our side, through the calls that users make."""

from functools import cached_property
from importlib import import_module
from itertools import count, cycle
from typing import Any

import numpy as np
from workload import LEARNING_RATE, Job, Side

from soundmhpe import refimpl
from soundmhpe.autograd import Array, Backend, Tensor
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings
from soundmhpe.autograd.runtime import to_host
from soundmhpe.refimpl.data.feed import Feed
from soundmhpe.refimpl.training.step import training_step


class Ours(Side):
    @cached_property
    def backend(self) -> Backend:
        return refimpl.open_device(self.workload.device, self.workload.precision)

    def wait(self) -> None:
        if self.workload.device == "gpu":
            self.backend.xp.cuda.runtime.deviceSynchronize()

    def fetch(self, result: Any) -> Array:
        on_host = isinstance(result, np.ndarray | np.generic)
        return np.array(result if on_host else self.backend.implementation(to_host)(result), float)

    def free_gpu_memory(self) -> int:
        # Without opening the backend, whose workspaces must count as used by the job.
        return import_module("cupy").cuda.runtime.memGetInfo()[0]

    def step(self) -> Job:
        model = self.workload.model(self.backend)
        feed = Feed(self.workload.dataset(), model)
        step = training_step(model, AdamW(model.parameters, AdamWSettings()), feed)
        seeds = np.zeros(self.workload.windows, np.uint32)
        numbers, batches = count(1), cycle(self.workload.batches())
        return lambda: step(
            np.array([LEARNING_RATE, next(numbers)]), seeds, *feed.inputs(next(batches))
        )

    def forward(self) -> Job:
        predict = refimpl.Predictor.from_features(self.workload.model(self.backend))
        features = self.workload.features()
        return lambda: predict(*features)

    def waveform(self) -> Job:
        predict = refimpl.Predictor.from_audio(self.workload.model(self.backend))
        audio = self.workload.waveforms()
        return lambda: predict(audio)

    def log_mel(self) -> Job:
        audio = self.workload.recording()
        if self.workload.device != "gpu":
            return lambda: refimpl.multi_scale_log_mel(audio, device=self.workload.device)
        model = self.workload.model(self.backend)
        resident = Tensor(self.backend.array(audio[None]), self.backend)
        return lambda: [x.data[0] for x in model.front_end(resident)]
