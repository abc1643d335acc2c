"""SoundMHPE in PyTorch, written from the specification. It imports nothing from `soundmhpe`.

    port = SoundMHPE(Sizes())
    port.load(model.parameters.unpack(model.parameters.values), model.statistics)
    poses, logits = port(FrontEnd(Sizes())(audio))

The parity tests hold it to the reference in float64, `crosscheck_torch.py` runs it on a
cross-check case, and the benchmarks start from it. It has no dropout.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

CONFIDENCE_WEIGHT = 0.5  # λ


@dataclass(frozen=True)
class Sizes:
    width: int = 256
    heads: int = 8
    ffn_width: int = 1024
    encoder_blocks: int = 3
    decoder_blocks: int = 2
    slots: int = 15
    frames_in: int = 24
    frames_out: int = 8
    grouped_encoder: bool = True  # these three are the ablations' switches
    grouped_decoder: bool = True
    query_per_frame: bool = True
    joints: int = 21
    channels: int = 4
    spans: tuple[float, ...] = (1, 2, 4)  # each STFT window's length, in pose frames
    bands: tuple[int, ...] = (128, 256, 512)
    sample_rate: int = 48_000
    samples_per_frame: int = 2400


class LogMel(nn.Module):
    """(batch, channels, samples) to (batch, frames, channels, bands)."""

    def __init__(self, sample_rate: int, window: int, bands: int) -> None:
        super().__init__()
        filters = librosa.filters.mel(sr=sample_rate, n_fft=window, n_mels=bands, dtype=np.float64)
        self.filters = nn.Buffer(torch.from_numpy(filters))
        self.hann = nn.Buffer(torch.hann_window(window, periodic=True, dtype=torch.float64))

    def forward(self, audio: Tensor) -> Tensor:
        size = len(self.hann)
        spectra = torch.stft(
            audio.flatten(0, 1), size, size, window=self.hann, center=False, return_complex=True
        )
        mel = (spectra.real.square() + spectra.imag.square()).mT @ self.filters.T
        return torch.log(mel + 1e-10).unflatten(0, audio.shape[:2]).transpose(1, 2)


class FrontEnd(nn.Module):
    """A log-mel spectrogram for each STFT window. It is built in float64, and can be cast."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            LogMel(sizes.sample_rate, round(span * sizes.samples_per_frame), bands)
            for span, bands in zip(sizes.spans, sizes.bands, strict=True)
        )

    def forward(self, audio: Tensor) -> list[Tensor]:
        return [scale(audio) for scale in self.scales]


class Standardise(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.mean, self.deviation = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.ones(shape))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.deviation


class Attention(nn.Module):
    """LayerNorm(x + attention). `blocked` is true where a query must not see a key."""

    def __init__(self, sizes: Sizes, blocked: Tensor | None = None) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(sizes.width, sizes.heads, batch_first=True)
        self.norm = nn.LayerNorm(sizes.width)
        self.register_buffer("blocked", blocked, persistent=False)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        source = x if memory is None else memory
        attended, _ = self.mha(x, source, source, attn_mask=self.blocked, need_weights=False)
        return self.norm(x + attended)


class FeedForward(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.up = nn.Linear(sizes.width, sizes.ffn_width)
        self.down = nn.Linear(sizes.ffn_width, sizes.width)
        self.norm = nn.LayerNorm(sizes.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.down(self.up(x).relu()))


def apart(labels: Tensor) -> Tensor:
    """True for each pair of tokens whose labels differ."""
    return labels[:, None] != labels


class EncoderBlock(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        starts = [torch.arange(0, sizes.frames_in, span) for span in sizes.spans]
        start = torch.cat(starts).repeat_interleave(sizes.channels)
        scale = torch.repeat_interleave(torch.tensor([len(s) * sizes.channels for s in starts]))
        channel = torch.arange(len(start)) % sizes.channels
        tsa, fsa = (
            apart(scale if len(sizes.spans) > 1 else channel),
            apart(start // max(sizes.spans)),
        )
        self.tsa = Attention(sizes, tsa & sizes.grouped_encoder)
        self.fsa = Attention(sizes, fsa & sizes.grouped_encoder)
        self.ffn = FeedForward(sizes)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.ffn(self.fsa(self.tsa(tokens)))


class Encoder(nn.Module):
    """The Acoustic Multi-scale Encoder. Tokens are nested by scale, then time, then channel."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        tokens = sum(round(sizes.frames_in / span) for span in sizes.spans) * sizes.channels
        self.stems = nn.ModuleList(nn.Linear(bands, sizes.width) for bands in sizes.bands)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, sizes.width))
        self.blocks = nn.Sequential(*(EncoderBlock(sizes) for _ in range(sizes.encoder_blocks)))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        tokens = [stem(x).flatten(1, 2) for stem, x in zip(self.stems, features, strict=True)]
        return self.blocks(torch.cat(tokens, 1) + self.positions)


class DecoderBlock(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        per_slot = sizes.frames_out + 1 if sizes.query_per_frame else 1
        slot = torch.arange(sizes.slots).repeat_interleave(per_slot)
        self.msa = Attention(sizes, apart(slot) & sizes.grouped_decoder)
        self.isa = Attention(sizes, ~apart(slot) & sizes.grouped_decoder)
        self.cross = Attention(sizes)
        self.ffn = FeedForward(sizes)

    def forward(self, queries: Tensor, memory: Tensor) -> Tensor:
        return self.ffn(self.cross(self.isa(self.msa(queries)), memory))


class Decoder(nn.Module):
    """The Temporal Pose Decoder. Queries are nested by slot, each slot's instance query last."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.slots = nn.Parameter(torch.randn(sizes.slots, sizes.width))
        if sizes.query_per_frame:
            self.times = nn.Parameter(torch.randn(sizes.frames_out + 1, sizes.width))
        self.blocks = nn.ModuleList(DecoderBlock(sizes) for _ in range(sizes.decoder_blocks))
        poses = 1 if sizes.query_per_frame else sizes.frames_out  # from one query
        self.pose_head = nn.Linear(sizes.width, poses * 3 * sizes.joints)
        self.confidence_head = nn.Linear(sizes.width, 1)

    def embed(self, batch: int) -> Tensor:
        if not self.sizes.query_per_frame:
            return self.slots.expand(batch, -1, -1)
        return (self.slots[:, None] + self.times).flatten(0, 1).expand(batch, -1, -1)

    def read_out(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        if not self.sizes.query_per_frame:
            poses = self.pose_head(queries).unflatten(2, (self.sizes.frames_out, -1))
            return poses, self.confidence_head(queries)[..., 0]
        by_slot = queries.unflatten(1, (len(self.slots), -1))
        return self.pose_head(by_slot[:, :, :-1]), self.confidence_head(by_slot[:, :, -1])[..., 0]

    def forward(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        queries = self.embed(len(memory))
        for block in self.blocks:
            queries = block(queries, memory)
        return self.read_out(queries)


class SoundMHPE(nn.Module):
    """Features to standardised poses (batch, slots, frames, joints × 3) and confidence logits."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.feature_units = nn.ModuleList(Standardise(sizes.channels, b) for b in sizes.bands)
        self.pose_units = Standardise(sizes.joints, 3)
        self.encoder, self.decoder = Encoder(sizes), Decoder(sizes)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.decoder(self.encoder(self.standardise(features)))

    def standardise(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [units(x) for units, x in zip(self.feature_units, features, strict=True)]

    def targets(self, metres: Tensor) -> Tensor:
        """True poses (batch, frames, people, joints, 3) as (batch, people, frames, joints × 3)."""
        return self.pose_units(metres).flatten(-2).transpose(1, 2)

    def metres(self, poses: Tensor) -> Tensor:
        return poses.unflatten(-1, (-1, 3)) * self.pose_units.deviation + self.pose_units.mean

    def load(self, weights: Mapping[str, NDArray[Any]], statistics: Any) -> None:
        """Take the reference's named weights and its `Statistics`."""
        state = renamed(weights)
        pairs = zip(statistics.feature_means, statistics.feature_deviations, strict=True)
        units = {f"feature_units.{index}": pair for index, pair in enumerate(pairs)}
        units["pose_units"] = statistics.mean_pose, statistics.pose_deviation
        for name, (mean, deviation) in units.items():
            state[f"{name}.mean"] = torch.tensor(mean)
            state[f"{name}.deviation"] = torch.tensor(np.broadcast_to(deviation, mean.shape))
        self.load_state_dict(state)


def renamed(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Tensor]:
    """The reference's weights, or their gradients, under the names that they have here."""
    state = {}
    for name, array in arrays.items():
        if ".q." in name:  # nn.MultiheadAttention stacks cross-attention's Q, K and V too
            array = np.concatenate([array, arrays[name.replace(".q.", ".kv.")]])
        if ".kv." not in name:
            name = name.replace(".q.", ".qkv.").replace(".qkv.", ".mha.in_proj_")
            state[name.replace(".out.", ".mha.out_proj.")] = torch.tensor(array)
    return state


def match(poses: Tensor, logits: Tensor, truth: Tensor) -> Tensor:
    """In one window, the slot of each person in `truth` under the cheapest assignment."""
    errors = (poses - truth[:, None]).square().nanmean((2, 3))
    costs = errors - CONFIDENCE_WEIGHT * logits.sigmoid()
    _, slots = linear_sum_assignment(costs.detach().cpu().double())
    return torch.from_numpy(slots)


def assign(poses: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    """(batch, people): each person's slot, or −1 for one who is absent."""
    present = targets.isfinite().any((2, 3)).cpu()
    slots = torch.full(present.shape, -1)
    for window, people in enumerate(present):
        slots[window, people] = match(poses[window], logits[window], targets[window, people])
    return slots


def pose_loss(poses: Tensor, targets: Tensor, slots: Tensor) -> Tensor:
    window, person = torch.where(slots >= 0)
    truth = targets[window, person]
    errors = (poses[window, slots[window, person]] - truth)[truth.isfinite()]
    return errors.square().sum() / max(len(errors), 1)


def confidence_loss(logits: Tensor, slots: Tensor) -> Tensor:
    labels = (slots[:, :, None] == torch.arange(logits.shape[1])).any(1)
    return functional.binary_cross_entropy_with_logits(logits, labels.to(logits))


def set_loss(poses: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    """L_pose + λ·L_c. `targets` are NaN where a joint was lost, and for a person who is absent."""
    slots = assign(poses, logits, targets)
    return pose_loss(poses, targets, slots) + CONFIDENCE_WEIGHT * confidence_loss(logits, slots)
