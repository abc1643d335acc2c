"""Both baselines in torch.nn, as docs/baselines.md describes them, sharing no code with ours.

`our_name` gives the name that a parameter has in our model.
"""

import re
from itertools import pairwise

import torch
from scipy.optimize import linear_sum_assignment
from torch import nn
from torch.nn import functional as F


def intensity(audio, window, filters):
    """(windows, 4, samples) to (windows, frames, 3, mels)."""
    taper = torch.hann_window(window, dtype=audio.dtype)
    settings = {"window": taper, "center": False, "return_complex": True}
    spectra = torch.stack([torch.stft(clip, window, window, **settings) for clip in audio])
    vectors = (spectra[:, :1].conj() * spectra[:, 1:]).real
    return torch.einsum("mk,wakt->wtam", filters, F.normalize(vectors, dim=1))


def focal(logits, labels):
    right = torch.where(labels, logits.sigmoid(), 1 - logits.sigmoid())
    entropy = F.binary_cross_entropy_with_logits(logits, labels.to(logits), reduction="none")
    return ((0.75 - 0.5 * labels) * (1 - right) ** 2 * entropy).sum()


def assigned(poses, logits, targets, confidence_weight):
    """Index tensors (window, person, slot) of the cheapest assignment."""
    found = []
    for window, truth in enumerate(targets.transpose(1, 2)):
        people = (~truth.isnan()).flatten(1).any(1).nonzero()[:, 0]
        errors = (truth[people, None] - poses[window]).square().nanmean((2, 3))
        costs = (errors - confidence_weight * logits[window].sigmoid()).detach()
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        found += [(window, people[row], slot) for row, slot in pairs]
    return torch.tensor(found).T


def errors_and_labels(poses, logits, targets, assignment):
    window, person, slot = assignment
    truth, labels = targets[window, :, person], torch.zeros_like(logits, dtype=torch.bool)
    labels[window, slot] = True
    return F.mse_loss(poses[window, slot][~truth.isnan()], truth[~truth.isnan()]), labels


def stack(widths, size, dimensions):
    conv, norm = {1: (nn.Conv1d, nn.BatchNorm1d), 2: (nn.Conv2d, nn.BatchNorm2d)}[dimensions]
    return nn.Sequential(
        *(
            nn.Sequential(conv(a, b, size, padding="same"), nn.LeakyReLU(), norm(b))
            for a, b in pairwise(widths)
        )
    )


class Shibata(nn.Module):
    def __init__(self, config, layout):
        super().__init__()
        c, width, self.config = config.stage_width, config.width, config
        widths = [(layout.channels, c), (c, 2 * c), (2 * c, 4 * c), (4 * c, 4 * c)]
        self.stages = nn.ModuleList(stack([a, b, b], 3, 2) for a, b in widths)
        self.fine = stack([4 * c * layout.scales[0].width // 8, width], 2, 1)
        self.middle, self.coarse = stack([width] * 2, 2, 1), stack([width] * 3, 2, 1)
        self.tail = stack([width] * 5, 3, 1)
        self.pose_head = nn.Conv1d(width, config.slots * layout.coordinates, 1)
        self.confidence_head = nn.Linear(config.frames_out * width, config.slots)

    @staticmethod
    def our_name(name):
        name = re.sub(r"\.0\.(weight|bias)$", r".\1", name)
        name = re.sub(r"(\.\d)\.2(\.\w+)?$", r"\1.norm\2", name)
        return re.sub("^(fine|middle|coarse)", r"unet.\1", name)

    def forward(self, features):
        x = features.transpose(1, 2)
        for index, stage in enumerate(self.stages):
            x = F.max_pool2d(stage(x), (1, 2)) if index < 3 else stage(x)
        fine = self.fine(x.permute(0, 3, 1, 2).flatten(1, 2))
        middle = F.max_pool1d(self.middle(fine), 2)
        middle = middle + F.interpolate(F.max_pool1d(self.coarse(middle), 2), scale_factor=2)
        x = self.tail(fine + F.interpolate(middle, scale_factor=2))[..., -self.config.frames_out :]
        poses = self.pose_head(x).unflatten(1, (self.config.slots, -1)).mT
        return poses, self.confidence_head(x.mT.flatten(1))

    def loss(self, features, targets, metres):
        poses, logits = self(features)
        assignment = assigned(poses, logits, targets, 0.5)
        error, labels = errors_and_labels(poses, logits, targets, assignment)
        return error + 0.5 * F.binary_cross_entropy_with_logits(logits, labels.to(logits))


class Yan(nn.Module):
    def __init__(self, config, layout):
        super().__init__()
        width, tokens = config.width, config.frames_in * layout.channels
        motion, joints = config.frames_out * layout.coordinates, layout.coordinates // 3
        self.config, queries = config, max(min(config.proposals, tokens), config.slots)

        def layers(kind, count):
            sizes = (width, config.heads, config.ffn_width, 0.0)
            return nn.ModuleList(kind(*sizes, batch_first=True) for _ in range(count))

        def regression(outputs):
            return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))

        self.stem = nn.Linear(layout.scales[0].width, width)
        self.positions, self.ranks, self.joint_queries = (
            nn.Parameter(torch.empty(count, width)) for count in (tokens, queries, joints)
        )
        self.encoder = layers(nn.TransformerEncoderLayer, config.encoder_blocks)
        self.poses = layers(nn.TransformerDecoderLayer, config.decoder_blocks)
        self.joints = layers(nn.TransformerDecoderLayer, config.joint_blocks)
        self.proposal, self.proposal_score = regression(motion), nn.Linear(width, 1)
        self.scores = nn.ModuleList(nn.Linear(width, 1) for _ in self.poses)
        for decoder, outputs in [(self.poses, motion), (self.joints, motion // joints)]:
            for layer in decoder:
                layer.offsets = regression(outputs)

    @staticmethod
    def our_name(name):
        second = "ffn" if name.startswith("encoder") else "cross"
        for theirs, ours in {
            "joint_queries": "joints",
            "self_attn.in_proj_": "attention.qkv.",
            "self_attn.out_proj": "attention.out",
            "multihead_attn.in_proj_": "cross.q+kv.",
            "multihead_attn.out_proj": "cross.out",
            "linear1": "ffn.up",
            "linear2": "ffn.down",
            "norm1": "attention.norm",
            "norm2": f"{second}.norm",
            "norm3": "ffn.norm",
            "offsets.0": "offsets.hidden",
            "offsets.2": "offsets.out",
            "proposal.0": "proposal.hidden",
            "proposal.2": "proposal.out",
        }.items():
            name = name.replace(theirs, ours)
        return name

    def every_layer(self, features):
        frames, slots = self.config.frames_out, self.config.slots
        memory = self.stem(features).flatten(1, 2) + self.positions
        for layer in self.encoder:
            memory = layer(memory)

        def top(count, poses, logits, states):
            rows = logits.argsort(dim=1, descending=True, stable=True)[:, :count]
            return [x[torch.arange(len(x))[:, None], rows] for x in (poses, logits, states)]

        x = memory.repeat(1, -(-len(self.ranks) // memory.shape[1]), 1)
        scored = [(self.proposal(x).unflatten(2, (frames, -1)), self.proposal_score(x)[..., 0])]
        poses, _, x = top(len(self.ranks), *scored[0], x)
        x = x + self.ranks
        for layer, score in zip(self.poses, self.scores, strict=True):
            x = layer(x, memory)
            poses = poses.detach() + layer.offsets(x).unflatten(2, (frames, -1))
            scored.append((poses, score(x)[..., 0]))

        poses, logits, x = top(slots, *scored[-1], x)
        x, refined = (x[:, :, None] + self.joint_queries).flatten(0, 1), [poses]
        for layer in self.joints:  # each person is a sequence of its own
            x = layer(x, memory.repeat_interleave(slots, 0))
            offsets = layer.offsets(x).unflatten(2, (frames, 3)).transpose(1, 2)
            refined.append(refined[-1].detach() + offsets.reshape(poses.shape))
        return scored, refined, logits

    def forward(self, features):
        _, refined, logits = self.every_layer(features)
        return refined[-1], logits

    def loss(self, features, targets, metres):
        scored, (chosen, *refined), logits = self.every_layer(features)
        targets, people = metres * targets, (~targets.isnan()).double().sum() / chosen[0, 0].numel()
        assignment = assigned(metres * chosen, logits, targets, 4 / 70)
        loss = sum(
            70 * errors_and_labels(metres * poses, logits, targets, assignment)[0]
            for poses in refined
        )
        for poses, logits in scored:
            assignment = assigned(metres * poses, logits, targets, 4 / 70)
            error, labels = errors_and_labels(metres * poses, logits, targets, assignment)
            loss = loss + 70 * error + 4 * focal(logits, labels) / people
        return loss
