"""The PyTorch port, with faster parts swapped in as a mode asks."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import permutations

import torch
import torch_port
from torch import Tensor, nn
from torch.nn import functional
from torch_linear import Linear
from torch_port import CONFIDENCE_WEIGHT
from workload import PEOPLE, Mode

from soundmhpe.refimpl.model.network import SoundMHPE


def port_of(model: SoundMHPE) -> torch_port.SoundMHPE:
    sizes = {k: v for k, v in asdict(model.config).items() if hasattr(torch_port.Sizes, k)}
    port = torch_port.SoundMHPE(torch_port.Sizes(**sizes))
    port.load(model.parameters.unpack(model.parameters.values), model.statistics)
    return port


def attend(projections: Sequence[Tensor], heads: int, mask: Tensor | None, fused: bool) -> Tensor:
    """Over Q, K and V, each (batch, tokens, E). `mask` is added to the scores."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in projections)
    q = q.expand(len(k), -1, -1, -1)
    if fused:
        attended = functional.scaled_dot_product_attention(q, k, v, mask)
    else:
        scores = (q * q.shape[-1] ** -0.5) @ k.mT
        attended = (scores if mask is None else scores + mask).softmax(-1).to(v.dtype) @ v
    return attended.transpose(1, 2).flatten(2)


def add_norm(norm: nn.LayerNorm, x: Tensor, branch: Tensor) -> Tensor:
    # Autocast widens LayerNorm's result; narrowing it again halves the traffic that follows.
    return norm(x + branch).to(branch.dtype)


class Attention(nn.Module):
    def __init__(self, plain: torch_port.Attention, mode: Mode) -> None:
        super().__init__()
        self.out = Linear(plain.mha.out_proj.weight, plain.mha.out_proj.bias, "onednn" in mode)
        self.norm, self.heads, self.fused = plain.norm, plain.mha.num_heads, "bmm" not in mode


class SelfAttention(Attention):
    """All pairs are scored, then masked."""

    def __init__(self, plain: torch_port.Attention, mode: Mode) -> None:
        super().__init__(plain, mode)
        self.qkv = Linear(plain.mha.in_proj_weight, plain.mha.in_proj_bias, "onednn" in mode)
        self.mask = nn.Buffer(torch.where(plain.blocked, -torch.inf, 0.0))

    def attend(self, qkv: Tensor, mask: Tensor | None = None) -> Tensor:
        return attend(qkv.chunk(3, -1), self.heads, mask, self.fused)

    def mix(self, x: Tensor) -> Tensor:
        return self.attend(self.qkv(x), self.mask)

    def forward(self, x: Tensor) -> Tensor:
        return add_norm(self.norm, x, self.out(self.mix(x)))


class WithinRuns(SelfAttention):
    """Each run of tokens attends to itself: TSA."""

    def __init__(self, plain: torch_port.Attention, mode: Mode, runs: list[int]) -> None:
        super().__init__(plain, mode)
        self.runs = runs

    def mix(self, x: Tensor) -> Tensor:
        return torch.cat([self.attend(run) for run in self.qkv(x).split(self.runs, 1)], 1)


class WithinGroups(SelfAttention):
    """Equal groups, each with a share of every run, are folded into the batch: FSA and MSA."""

    def __init__(
        self, plain: torch_port.Attention, mode: Mode, runs: list[int], groups: int
    ) -> None:
        super().__init__(plain, mode)
        self.runs, self.groups = runs, groups

    def mix(self, x: Tensor) -> Tensor:
        if len(self.runs) == 1:
            return self.within(x.unflatten(1, (self.groups, -1))).flatten(1, 2)
        shares = [run.unflatten(1, (self.groups, -1)) for run in x.split(self.runs, 1)]
        attended = self.within(torch.cat(shares, 2)).split([s.shape[2] for s in shares], 2)
        return torch.cat([share.flatten(1, 2) for share in attended], 1)

    def within(self, groups: Tensor) -> Tensor:
        return self.attend(self.qkv(groups).flatten(0, 1)).reshape(groups.shape)


class CrossAttention(Attention):
    def __init__(self, plain: torch_port.Attention, mode: Mode) -> None:
        super().__init__(plain, mode)
        weight, bias, width = plain.mha.in_proj_weight, plain.mha.in_proj_bias, plain.mha.embed_dim
        self.q = Linear(weight[:width], bias[:width], "onednn" in mode)
        self.kv = Linear(weight[width:], bias[width:], "onednn" in mode)

    def read(self, x: Tensor, kv: Tensor) -> Tensor:
        attended = attend((self.q(x), *kv.chunk(2, -1)), self.heads, None, self.fused)
        return add_norm(self.norm, x, self.out(attended))

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        return self.read(x, self.kv(memory))


class FeedForward(nn.Module):
    def __init__(self, plain: torch_port.FeedForward, mode: Mode) -> None:
        super().__init__()
        self.up, self.down = (
            Linear(x.weight, x.bias, "onednn" in mode) for x in (plain.up, plain.down)
        )
        self.norm = plain.norm

    def forward(self, x: Tensor) -> Tensor:
        return add_norm(self.norm, x, self.down(self.up(x, relu=True)))


def swap_parts(port: torch_port.SoundMHPE, mode: Mode) -> None:
    sizes, encoder, decoder = port.sizes, port.encoder, port.decoder
    scales = [sizes.frames_in // span * sizes.channels for span in sizes.spans]
    stretches, queries = sizes.frames_in // max(sizes.spans), sizes.slots * (sizes.frames_out + 1)

    def grouped(kind: type[SelfAttention], plain: nn.Module, *groups: object) -> SelfAttention:
        return SelfAttention(plain, mode) if "masks" in mode else kind(plain, mode, *groups)

    encoder.stems = nn.ModuleList(Linear(x.weight, x.bias, "onednn" in mode) for x in encoder.stems)
    for block in encoder.blocks:
        block.tsa = grouped(WithinRuns, block.tsa, scales)
        block.fsa = grouped(WithinGroups, block.fsa, scales, stretches)
    for block in decoder.blocks:
        block.msa = grouped(WithinGroups, block.msa, [queries], sizes.slots)
        block.isa, block.cross = SelfAttention(block.isa, mode), CrossAttention(block.cross, mode)
    for block in (*encoder.blocks, *decoder.blocks):
        block.ffn = FeedForward(block.ffn, mode)


class Network(nn.Module):
    """Takes `port` over. Its loss has static shapes and reads nothing back from the device."""

    def __init__(self, port: torch_port.SoundMHPE, mode: Mode) -> None:
        super().__init__()
        swap_parts(port, mode)
        self.port, self.shared, self.pruned = port, "shared" in mode, "pruned" in mode
        self.choices = nn.Buffer(torch.tensor(list(permutations(range(port.sizes.slots), PEOPLE))))

    def trunk(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The queries, and the keys and values, of the last cross-attention."""
        encoder, decoder = self.port.encoder, self.port.decoder
        memory = encoder([x.to(encoder.positions.dtype) for x in self.port.standardise(features)])
        queries = decoder.embed(1 if self.shared else len(memory))
        *blocks, last = decoder.blocks
        for block in blocks:
            queries = block(queries, memory)
        return last.isa(last.msa(queries)), last.cross.kv(memory)

    def tail(self, queries: Tensor, kv: Tensor) -> Tensor:
        """The rest of the last block, in which queries no longer affect each other."""
        last = self.port.decoder.blocks[-1]
        return last.ffn(last.cross.read(queries, kv))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return self.port.decoder.read_out(self.tail(*self.trunk(features)))

    def loss(self, features: Sequence[Tensor], metres: Tensor) -> Tensor:
        decoder, targets = self.port.decoder, self.port.targets(metres)
        known = targets.isfinite()
        present = known.any((2, 3))
        queries, kv = self.trunk(features)
        with torch.set_grad_enabled(not self.pruned):
            poses, logits = decoder.read_out(self.tail(queries, kv))
        slots = self.match(poses.detach(), logits.detach(), targets)

        def matched(by_slot: Tensor) -> Tensor:
            return by_slot.gather(1, slots[..., None, None].expand(-1, -1, *by_slot.shape[2:]))

        if self.pruned:  # only the rows that carry gradient are run again, now with a graph
            by_slot = queries.expand(len(kv), -1, -1).unflatten(1, (logits.shape[1], -1))
            parts = matched(by_slot[:, :, :-1]).flatten(1, 2), by_slot[:, :, -1]
            rows = self.tail(torch.cat(parts, 1), kv).split([x.shape[1] for x in parts], 1)
            poses = decoder.pose_head(rows[0]).unflatten(1, (PEOPLE, -1))
            logits = decoder.confidence_head(rows[1])[..., 0]
        else:
            poses = matched(poses)
        pose = torch.where(known, poses - targets, 0).square().sum() / known.sum().clamp(min=1)
        labels = targets.new_zeros(logits.shape).scatter(1, slots, present.to(targets.dtype))
        confidence = functional.binary_cross_entropy_with_logits(logits.to(labels.dtype), labels)
        return pose + CONFIDENCE_WEIGHT * confidence

    def match(self, poses: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
        """For so few people, pricing every assignment at once is exact and needs no solver."""
        errors = (poses[:, None] - targets[:, :, None]).square().nanmean((3, 4))
        costs = errors - CONFIDENCE_WEIGHT * logits.to(errors.dtype).sigmoid()[:, None]
        # Absent people cost nothing anywhere.
        totals = costs.nan_to_num(0).gather(2, self.choices.T.expand(len(costs), -1, -1)).sum(1)
        return self.choices[totals.argmin(1)]
