"""The rows of the table: what is measured, and against which of the peer's modes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from workload import Workload

from soundmhpe.refimpl.model.config import ModelConfig

# With none of these, PyTorch runs eagerly, with SDPA by groups, fused AdamW and batched matching.
MODES = {
    "masks": "attention over all pairs, with a mask",
    "bmm": "attention as two products and a softmax, instead of SDPA",
    "onednn": "matrix products by oneDNN instead of the BLAS (CPU)",
    "rfft": "torch.fft.rfft on a view of the audio, instead of torch.stft",
    "compiled": "torch.compile, with frozen weights for inference and CUDA graphs on a GPU",
    "tuned": "torch.compile with max-autotune, whose own matrix products override onednn",
    "graph": "the whole call, optimiser included, as one CUDA graph (GPU)",
    "shared": "our saving: the first decoder block's start is done once for the batch",
    "pruned": "our saving: the last block is backpropagated only in rows that carry gradient",
    "bands": "our saving: mel filters are applied only to the bins that they cover",
}
EAGER, STFT = "PyTorch, eager", "torch.stft"
BEST, SAVING = "PyTorch, best", "PyTorch with our savings"


class Peer(NamedTuple):
    """Starts from an earlier peer's mode, then toggles each word and keeps what is faster."""

    label: str
    words: str
    start: str | None = None  # that peer's label; by default, the one just before


@dataclass(frozen=True)
class Row:
    title: str
    job: str
    workload: Workload
    peers: tuple[Peer, ...] = ()
    our_device: str | None = None  # if it is not the workload's


def cpu_rows(base: Workload, quick: ModelConfig) -> dict[str, Row]:
    batch, eager = f"batch {base.windows}", Peer(EAGER, "onednn masks bmm")
    # The savings are chosen in eager mode, since a step takes over a minute to compile.
    step = eager, Peer(BEST, "compiled"), Peer(SAVING, "shared pruned compiled", start=EAGER)
    forward = eager, Peer(BEST, "compiled tuned"), Peer(SAVING, "shared")
    log_mel = Peer(STFT, ""), Peer(BEST, "onednn rfft compiled"), Peer(SAVING, "bands onednn")
    small = replace(base, config=quick, windows=2 * base.windows)
    return {
        "step": Row(f"training step, {batch}", "step", base, step),
        "forward-one": Row("forward, one window", "forward", replace(base, windows=1), forward[:2]),
        "forward": Row(f"forward, {batch}", "forward", base, forward),
        "log-mel": Row(f"multi-scale log-mel, {base.seconds:g} s", "log_mel", base, log_mel),
        "quick": Row(f"`quick` training step, batch {small.windows}", "step", small, step),
        "memory": Row("peak memory of a training process", "memory", base),
        "reference": Row(f"`reference` step, {batch}", "step", base, step[:2], "reference"),
    }


def gpu_rows(base: Workload) -> dict[str, Row]:
    # Eager times are mostly launches, so attention is chosen again once those are gone.
    best = Peer(BEST, "graph compiled masks bmm tuned")
    step = Peer(EAGER, "masks"), best, Peer(SAVING, "shared pruned")
    waveform = Peer(EAGER, "masks rfft"), best
    log_mel = Peer(STFT, ""), Peer(BEST, "rfft graph compiled"), Peer(SAVING, "bands")
    large, one = replace(base, windows=8 * base.windows), replace(base, windows=1)
    return {
        "step": Row(f"training step, batch {base.windows}", "step", base, step),
        "step-large": Row(f"training step, batch {large.windows}", "step", large, step),
        "waveform": Row("one window, waveform to poses", "waveform", one, waveform),
        "log-mel": Row(f"multi-scale log-mel, {base.seconds:g} s", "log_mel", base, log_mel),
        "memory": Row("peak GPU memory of a step", "memory", base),
    }
