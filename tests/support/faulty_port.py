"""The PyTorch port with faults planted in its source text, as a porter would have typed them."""

from pathlib import Path
from types import ModuleType
from typing import NamedTuple

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# Attention written out, since nn.MultiheadAttention leaves no room for mistakes inside it.
BY_HAND = (
    "attended, _ = self.mha(x, source, source, attn_mask=self.blocked, need_weights=False)",
    """weights, biases = self.mha.in_proj_weight.chunk(3), self.mha.in_proj_bias.chunk(3)
        q, k, v = (t @ w.T + b for t, w, b in zip((x, source, source), weights, biases))
        heads, blocked = self.mha.num_heads, self.blocked
        q, k, v = (t.unflatten(2, (heads, -1)).transpose(1, 2) for t in (q, k, v))
        scores = q @ k.mT / q.shape[-1] ** 0.5
        if blocked is not None:
            scores = scores.masked_fill(blocked, -torch.inf)
        shares = scores.softmax(-1)
        mixed = (shares @ v).transpose(1, 2).flatten(2)
        attended = self.mha.out_proj(mixed)""",
)


class Fault(NamedTuple):
    first: str  # the first array that it spoils
    cause: str  # as the report names it; empty if it is outside the catalogue
    edits: dict[str, str]


def port_with(*edits):
    """The class `Port`, after each of `edits` has replaced its keys by its values."""
    names = "torch_port", "crosscheck_torch"
    sources = [(EXAMPLES / f"{name}.py").read_text(encoding="utf-8") for name in names]
    for old, new in [BY_HAND, *(pair for each in edits for pair in each.items())]:
        assert any(old in source for source in sources), f"the port no longer has {old!r}"
        sources = [source.replace(old, new) for source in sources]
    model, example = map(ModuleType, names)
    exec(sources[0], vars(model))
    exec(sources[1], vars(example))
    example.torch_port = model
    return example.Port


def shortcoming(report, fault):
    """What is wrong with the report on a port that has this one fault; nothing if all is right."""
    if not report.failures:
        return "missed"
    if report.failures[0].name != fault.first:
        return f"first seen at {report.failures[0].name}"
    if report.causes != fault.cause.split():
        return f"named {report.causes}"
    unexplained = [c.name for c in report.failures if c.status != "follows" and not c.causes]
    return f"unexplained at {unexplained}" if fault.cause and unexplained else ""


MEL, TSA, FSA, FFN = "log_mel.0", *(f"encoder.blocks.0.{k}" for k in ("tsa", "fsa", "ffn"))
POWER = "(spectra.real.square() + spectra.imag.square())"
HANN = "torch.hann_window(window, periodic=True,"
SPLIT, JOIN = "t.unflatten(2, (heads, -1)).transpose(1, 2)", ".transpose(1, 2).flatten(2)"
SOLVE = "_, slots = linear_sum_assignment(costs.detach().cpu().double())"
ENTROPY = "with_logits(logits, labels.to(logits))"
TOTAL = "pose + torch_port.CONFIDENCE_WEIGHT * confidence"
STEP = "        optimiser.step()\n"
NORM = "nn.LayerNorm(sizes.width)"


def adam_by_hand(update):
    return {
        STEP: f"""        rate, decay, eps = settings["rate"], settings["weight_decay"], 1e-8
        first, second = 0.9 * first + 0.1 * weights.grad, 0.999 * second + 0.001 * weights.grad**2
        c1, c2 = 1 - 0.9 ** settings["number"], 1 - 0.999 ** settings["number"]
        weights = weights * (1 - rate * decay) - rate * {update}\n"""
    }


def own_norm(denominator):
    return {
        NORM: "Norm(sizes.width)",
        "class LogMel(": f"""class Norm(nn.LayerNorm):
    def forward(self, x):
        return (x - x.mean(-1, True)) / {denominator} * self.weight + self.bias

class LogMel(""",
    }


CATALOGUED = {
    "centred": Fault(MEL, "framing=centred-reflect", {
        "center=False": "center=True",
        POWER + ".mT": POWER + "[..., :-1].mT",
    }),
    "centred on zeros": Fault(MEL, "framing=centred-zeros", {
        "center=False": "center=True, pad_mode='constant'", POWER + ".mT": POWER + "[..., :-1].mT",
    }),
    "symmetric Hann": Fault(MEL, "window=symmetric-hann", {"periodic=True": "periodic=False"}),
    "no window": Fault(MEL, "window=none", {HANN: "torch.ones(window,"}),
    "Hamming": Fault(MEL, "window=hamming", {"hann_window": "hamming_window"}),
    "HTK": Fault(MEL, "mel_scale=htk", {"n_mels=bands": "n_mels=bands, htk=True"}),
    "peak 1": Fault(MEL, "mel_norm=none", {"sr=sample_rate": "norm=None, sr=sample_rate"}),
    "magnitude": Fault(MEL, "spectrum=magnitude", {POWER: "spectra.abs()"}),
    "log10": Fault(MEL, "logarithm=log10", {"torch.log(": "torch.log10("}),
    "dB": Fault(MEL, "logarithm=decibels", {"torch.log(": "10 * torch.log10("}),
    "floor": Fault(MEL, "floor=1e-06", {"mel + 1e-10": "mel + 1e-6"}),
    "clamp": Fault(MEL, "flooring=clamped", {"mel + 1e-10": "mel.clamp(min=1e-10)"}),
    "padded FFT": Fault(MEL, "fft_size=power-of-two", {
        "n_fft=window": "n_fft=1 << window.bit_length()",
        "        mel = ": "        frames = audio.flatten(0, 1).unfold(1, size, size) * self.hann\n"
        "        spectra = torch.fft.rfft(frames, 1 << size.bit_length()).mT\n        mel = ",
    }),
    "FuMa": Fault(MEL, "channels=WXYZ", {"scale(audio)": "scale(audio[:, [0, 3, 1, 2]])"}),
    "channel before time": Fault("tokens", "token_order=channel-first", {
        "stem(x).flatten": "stem(x).transpose(1, 2).flatten",
    }),
    "time before slot": Fault("masks.msa", "query_order=time-first", {
        "(self.slots[:, None] + self.times)": "(self.slots + self.times[:, None])",
        ".repeat_interleave(per_slot)": ".repeat(per_slot)",
        "(len(self.slots), -1))": "(-1, len(self.slots))).transpose(1, 2)",
    }),
    "instance query first": Fault("poses", "instance_query=first", {
        "[:, :, :-1]": "[:, :, 1:]", "[:, :, -1]": "[:, :, 0]",
    }),
    "no mask": Fault(TSA, "mask=none", {"if blocked is not None": "if False"}),
    "inverted mask": Fault(TSA, "mask=inverted", {"masked_fill(blocked": "masked_fill(~blocked"}),
    "mask after softmax": Fault(TSA, "mask=after-softmax", {
        "scores = scores.masked_fill(blocked, -torch.inf)": "pass",
        "scores.softmax(-1)": "scores.softmax(-1) * (1 if blocked is None else ~blocked)",
    }),
    "masks that block": Fault("masks.tsa", "mask_sense=blocked", {"~layer.bl": "layer.bl"}),
    "TSA and FSA swapped": Fault("masks.tsa", "encoder_groups=swapped", {
        "tsa, fsa = ": "fsa, tsa = ",
    }),
    "MSA and ISA swapped": Fault("masks.msa", "decoder_groups=swapped", {
        "msa = Attention(sizes, ": "msa = Attention(sizes, ~",
        "isa = Attention(sizes, ~": "isa = Attention(sizes, ",
    }),
    "ISA sees itself": Fault("masks.isa", "decoder_groups=isa-sees-own-slot", {
        "~apart(slot)": "apart(0 * slot)",
    }),
    "scaled by √E": Fault(TSA, "score_scale=root-width", {"q.shape[-1] **": "x.shape[-1] **"}),
    "unscaled": Fault(TSA, "score_scale=none", {" / q.shape[-1] ** 0.5": ""}),
    "interleaved heads": Fault(TSA, "head_split=interleaved", {
        SPLIT: "t.unflatten(2, (-1, heads)).permute(0, 3, 1, 2)",
        JOIN: ".permute(0, 2, 3, 1).flatten(2)",
    }),
    "heads by reshape": Fault(TSA, "head_split=unswapped", {
        SPLIT: "t.reshape(len(t), heads, t.shape[1], -1)", JOIN: ".reshape(x.shape)",
    }),
    "transposed": Fault(TSA, "projections=transposed", {
        "t @ w.T": "t @ w",
        "self.mha.out_proj(mixed)": "mixed @ self.mha.out_proj.weight + self.mha.out_proj.bias",
    }),
    "output transposed": Fault(TSA, "projections=output-transposed", {
        "self.mha.out_proj(mixed)": "mixed @ self.mha.out_proj.weight + self.mha.out_proj.bias",
    }),
    "pre-norm": Fault(TSA, "norm_position=pre", {
        "        source = x if": "        residual, x = x, self.norm(x)\n        source = x if",
        "self.norm(x + attended)": "residual + attended",
        "self.norm(x + self.down(self.up(x).": "(x + self.down(self.up(self.norm(x)).",
    }),
    "ε 1e-6": Fault("probe.output", "norm_epsilon=1e-06", {NORM: NORM[:-1] + ", 1e-6)"}),
    "ε 1e-12": Fault("probe.output", "norm_epsilon=1e-12", {NORM: NORM[:-1] + ", 1e-12)"}),
    "unbiased": Fault(
        "probe.output", "norm_variance=unbiased", own_norm("(x.var(-1)[..., None] + 1e-5) ** 0.5")
    ),
    "GELU": Fault(FFN, "activation=gelu", {"self.up(x).relu()": "functional.gelu(self.up(x))"}),
    "greedy": Fault("assignment", "matching=greedy", {
        SOLVE: """slots = np.full(len(costs), -1)
    for flat in costs.flatten().argsort().tolist():
        person, slot = divmod(flat, costs.shape[1])
        if slots[person] < 0 and slot not in slots:
            slots[person] = slot""",
    }),
    "per frame": Fault("loss.pose", "matching_span=frame", {
        "        pose = torch_port.pose_loss(poses, targets, slots)\n"
        "        confidence = torch_port.confidence_loss(logits, slots)\n":
        """        logits = logits.repeat_interleave(poses.shape[2], 0)
        poses, targets = (x.transpose(1, 2).flatten(0, 1)[:, :, None] for x in (poses, targets))
        each = torch_port.assign(poses, logits, targets)
        pose = torch_port.pose_loss(poses, targets, each)
        confidence = torch_port.confidence_loss(logits, each)\n""",
    }),
    "pose sum": Fault("loss.pose", "pose_reduction=sum", {" / max(len(errors), 1)": ""}),
    "confidence sum": Fault("loss.confidence", "confidence_reduction=sum", {
        ENTROPY: ENTROPY[:-1] + ", reduction='sum')",
    }),
    "λ on the pose": Fault("loss", "lambda_on=pose", {TOTAL: "0.5 * pose + confidence"}),
    "double sigmoid": Fault("loss.confidence", "confidence_input=double-sigmoid", {
        ENTROPY: "with_logits(logits.sigmoid(), labels.to(logits))",
    }),
    "matched slots only": Fault("loss.confidence", "confidence_slots=matched", {
        ENTROPY: "with_logits(logits[labels], labels[labels].to(logits))",
    }),
    "Adam with L2": Fault("adamw.first", "decay=l2", {"optim.AdamW": "optim.Adam"}),
    "unscaled decay": Fault("adamw.weights", "decay=unscaled", {
        '=settings["weight_decay"]': '=settings["weight_decay"] / settings["rate"]',
    }),
    "ε under the root": Fault(
        "adamw.weights",
        "adam_epsilon=inside-root",
        adam_by_hand("first / c1 / (second / c2 + eps).sqrt()"),
    ),
    "Keras's ε": Fault(
        "adamw.weights",
        "adam_epsilon=before-correction",
        adam_by_hand("c2**0.5 / c1 * first / (second.sqrt() + eps)"),
    ),
    "uncorrected": Fault(
        "adamw.weights", "bias_correction=none", adam_by_hand("first / (second.sqrt() + eps)")
    ),
    "unclipped": Fault("adamw.first", "clipping=none", {'settings["max_norm"]': "torch.inf"}),
    "reflection": Fault("metrics.pa_mpjpe_mm", "procrustes_reflection=allowed", {
        "torch.det(u @ vt).sign()": "1",
    }),
    "rigid": Fault("metrics.pa_mpjpe_mm", "procrustes_scale=none", {
        " * (singular @ signs) / source.square().sum()": "",
    }),
    "root-centred": Fault("metrics.mpjpe_mm", "mpjpe=root-centred", {
        "1000 * mpjpe(poses, truth)": "1000 * relative.nanmean()",
    }),
    "predicted head": Fault("metrics.pckh", "pckh_head=predicted", {
        "truth[..., [head]": "poses[..., [head]", "truth[..., [neck]": "poses[..., [neck]",
    }),
}  # fmt: skip

UNCATALOGUED = {
    "Blackman": Fault(MEL, "", {"hann_window": "blackman_window"}),
    "lowest band at 20 Hz": Fault(MEL, "", {"n_mels=bands": "n_mels=bands, fmin=20"}),
    "another floor": Fault(MEL, "", {"mel + 1e-10": "mel + 3e-7"}),
    "no mean": Fault("features.0", "", {"[units(x) for": "[x / units.deviation for"}),
    "half positions": Fault("tokens", "", {"+ self.positions": "+ self.positions / 2"}),
    "softmax over queries": Fault(TSA, "", {"scores.softmax(-1)": "scores.softmax(-2)"}),
    "mask of −1": Fault(TSA, "", {"blocked, -torch.inf": "blocked, -1"}),
    "one head doubled": Fault(TSA, "", {
        "(shares @ v)": "(shares @ v * (1 + (torch.arange(heads) == 1))[:, None, None])",
    }),
    "no residual": Fault(TSA, "", {"self.norm(x + attended)": "self.norm(attended)"}),
    "SiLU": Fault(FFN, "", {"self.up(x).relu()": "functional.silu(self.up(x))"}),
    "ε outside the root": Fault(
        "probe.output", "", own_norm("(x.std(-1, correction=0, keepdim=True) + 1e-5)")
    ),
    "L1": Fault("loss.pose", "", {"errors.square().sum()": "errors.abs().sum()"}),
    "λ of 0.3": Fault("loss", "", {TOTAL: "pose + 0.3 * confidence"}),
    "detached residual": Fault("gradients.decoder.blocks.1.cross", "", {
        "self.norm(x + self.down(": "self.norm(x.detach() + self.down(",
    }),
    "β₂ of 0.99": Fault("adamw.second", "", {'settings["beta2"]': "0.99"}),
    "median": Fault("metrics.mpjpe_mm", "", {"truth).nanmean()": "truth).nanmedian()"}),
}  # fmt: skip
