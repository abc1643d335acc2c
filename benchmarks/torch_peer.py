"""PyTorch's side of each job."""

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import cycle
from typing import Any

import torch
import torch_model
from torch import Tensor, nn
from torch_front_end import front_end
from torch_linear import Linear
from workload import LEARNING_RATE, Job, Mode, Side, Workload

from soundmhpe.autograd import Array
from soundmhpe.autograd.optimiser import AdamWSettings


class BatchLoss(nn.Module):
    """From the windows' first frames to their loss, with the data set on the device."""

    def __init__(self, network: torch_model.Network, workload: Workload) -> None:
        super().__init__()
        self.network, self.bf16 = network, workload.precision == "bf16"
        data = workload.dataset()
        self.poses = nn.Buffer(torch.from_numpy(data.poses))
        for span, features in zip(network.port.sizes.spans, data.features, strict=True):
            self.register_buffer(f"features{span}", torch.from_numpy(features))

    def forward(self, starts: Tensor) -> Tensor:
        sizes = self.network.port.sizes
        frames = starts[:, None] + torch.arange(sizes.frames_in, device=starts.device)
        features = [getattr(self, f"features{k}")[frames[:, ::k] // k] for k in sizes.spans]
        # Autocast's cache of weights does not survive a graph's capture.
        with torch.autocast(starts.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            return self.network.loss(features, self.poses[frames[:, -sizes.frames_out :]])


class Estimator(nn.Module):
    """From features, or with a front end from audio, to metres and confidences."""

    def __init__(self, network: torch_model.Network, front_end: nn.Module | None) -> None:
        super().__init__()
        self.network, self.front_end = network, front_end

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        poses, logits = self.network(inputs if self.front_end is None else self.front_end(*inputs))
        return self.network.port.metres(poses.float()), logits.float().sigmoid()


class PyTorch(Side):
    def __init__(self, workload: Workload, mode: Mode = frozenset()) -> None:
        # When tuning on a CPU the compiler chooses among its own matrix products.
        super().__init__(workload, mode - {"onednn"} if "tuned" in mode else mode)
        self.gpu, self.compiles = workload.device == "gpu", bool(mode & {"compiled", "tuned"})
        self.device = torch.device("cuda" if self.gpu else "cpu")
        self.dtype = torch.bfloat16 if workload.precision == "bf16" else torch.float32

    def wait(self) -> None:
        if self.gpu:
            torch.cuda.synchronize()

    def fetch(self, result: Tensor) -> Array:
        return result.detach().to("cpu", torch.float64, copy=True).numpy()

    def free_gpu_memory(self) -> int:
        return torch.cuda.mem_get_info()[0]

    def step(self) -> Job:
        settings = AdamWSettings()
        batch_loss = BatchLoss(self._network(), self.workload).to(self.device)
        parameters = list(batch_loss.parameters())
        optimiser = torch.optim.AdamW(
            parameters,
            LEARNING_RATE,
            (settings.beta1, settings.beta2),
            settings.epsilon,
            settings.weight_decay,
            fused=True,
            capturable="graph" in self.mode,
        )
        loss_of = self._compiled(batch_loss)
        batches = self._pinned(self.workload.batches())
        starts, upcoming = batches[0].to(self.device, copy=True), cycle(batches)

        def learn() -> tuple[Tensor, Tensor]:
            optimiser.zero_grad()
            loss = loss_of(starts)
            loss.backward()
            norm = nn.utils.get_total_norm([x.grad for x in parameters], foreach=True)
            # The fused update divides the gradients by this, which clips them without a pass.
            optimiser.grad_scale = ((norm + 1e-6) / settings.max_norm).clamp(min=1)
            optimiser.step()
            return loss.detach(), norm

        if "graph" in self.mode:
            initial = [x.detach().to("cpu", copy=True) for x in parameters]
            learn = captured(learn)
            for parameter, values in zip(parameters, initial, strict=True):  # undo the warm-up
                parameter.detach().copy_(values)
                for state in optimiser.state[parameter].values():
                    state.zero_()

        def step() -> Sequence[Tensor]:
            starts.copy_(next(upcoming), non_blocking=True)
            return learn()

        return step

    def forward(self) -> Job:
        return self._predict(None, self.workload.features())

    def waveform(self) -> Job:
        return self._predict(front_end(self.mode), [self.workload.waveforms()])

    def log_mel(self) -> Job:
        audio = torch.from_numpy(self.workload.recording()[None]).to(self.device)
        features = self._inference(front_end(self.mode), [audio])
        return lambda: [x[0] for x in features()]

    def _network(self) -> torch_model.Network:
        return torch_model.Network(torch_model.port_of(self.workload.model()), self.mode)

    def _pinned(self, array: Array) -> Tensor:
        return torch.from_numpy(array).pin_memory() if self.gpu else torch.from_numpy(array)

    def _compiled(self, module: nn.Module) -> Callable[..., Any]:
        if not self.compiles:
            return module
        options = {
            "max_autotune": "tuned" in self.mode,
            "coordinate_descent_tuning": "tuned" in self.mode and self.gpu,
            # As in "reduce-overhead", unless the whole call is to be one graph.
            "triton.cudagraphs": self.gpu and "graph" not in self.mode,
        }
        compiled = torch.compile(module, fullgraph=True, dynamic=False, options=options)

        def call(*inputs: Tensor) -> Any:
            torch.compiler.cudagraph_mark_step_begin()
            return compiled(*inputs)

        return call if self.gpu else compiled

    def _inference(self, module: nn.Module, inputs: Sequence[Tensor]) -> Job:
        module.to(self.device).eval().requires_grad_(False)
        if "onednn" in self.mode:
            for layer in module.modules():
                if isinstance(layer, Linear):
                    layer.pack(rows=128 * len(inputs[0]))
        if self.compiles:  # tracing reads this too, so it cannot be one of the options
            import_module("torch._inductor.config").freezing = True
        function = self._compiled(module)
        run = torch.inference_mode()(lambda: function(*inputs))
        return captured(run) if "graph" in self.mode else run

    def _predict(self, spectrograms: nn.Module | None, arrays: Sequence[Array]) -> Job:
        """Host to host, as `Predictor` is."""
        network = self._network()
        for part in (network.port.encoder, network.port.decoder):
            part.to(self.dtype)
        sources = [self._pinned(array) for array in arrays]
        inputs = [source.to(self.device) for source in sources]
        run = self._inference(Estimator(network, spectrograms), inputs)
        if not self.gpu:
            return run
        outputs = [torch.empty(x.shape, pin_memory=True) for x in run()]

        def predict() -> Sequence[Tensor]:
            for target, source in zip(inputs, sources, strict=True):
                target.copy_(source, non_blocking=True)
            for target, result in zip(outputs, run(), strict=True):
                target.copy_(result, non_blocking=True)
            self.wait()
            return outputs

        return predict


def captured(job: Job) -> Job:
    """`job` as one CUDA graph. Compilation and lazy set-up happen first, on a side stream."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            job()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        results = job()

    # The graph refers to the job's tensors by address alone, so the job must outlive it.
    def replay(_keep: Job = job) -> Sequence[Tensor]:
        graph.replay()
        return results

    return replay
