"""The known other ways of computing each stage: what they are, and what they contradict.

Where two of them give the same numbers, the one listed first is named first.
"""

from collections.abc import Mapping
from dataclasses import dataclass

# What stands behind our way, and so what another way contradicts.
PAPER = "paper"
SECOND_HAND = "second-hand"
CHOICE = "choice"
CONTRADICTS = {
    PAPER: "It contradicts the paper.",
    SECOND_HAND: "It contradicts the authors' figures or a public digest of the paper.",
    CHOICE: "It contradicts only a choice of ours.",
}

MASKED = ("tsa", "fsa", "msa", "isa")
ATTENTION = (*MASKED, "cross")
LAYERS = (*ATTENTION, "ffn")


@dataclass(frozen=True)
class Entry:
    """One field of `Conventions`."""

    parts: tuple[str, ...]  # the kinds of stage that it affects
    fix: str
    others: Mapping[str | float, str]  # each other value, and what it means
    source: str = CHOICE
    by_part: bool = False  # it is often wrong in one part alone
    subtle: bool = False  # float32 may hide it


CATALOGUE = {
    "framing": Entry(
        ("log_mel",),
        "Start the first frame at sample 0 and pad nothing (center=False).",
        {
            "centred-reflect": "frames are centred, with reflected padding, as in torch.stft",
            "centred-zeros": "frames are centred, with zero padding, as in librosa",
        },
        SECOND_HAND,
    ),
    "window": Entry(
        ("log_mel",),
        "Use the periodic Hann window, sin²(πn/N).",
        {
            "symmetric-hann": "the Hann window is symmetric, as numpy.hanning's is",
            "none": "frames are not windowed",
            "hamming": "the window is Hamming's",
        },
        subtle=True,
    ),
    "fft_size": Entry(
        ("log_mel",),
        "Take an FFT of exactly the window's length.",
        {"power-of-two": "frames are padded with zeros to a power of two"},
    ),
    "spectrum": Entry(
        ("log_mel",),
        "Square the magnitude before the mel filters.",
        {"magnitude": "the mel filters are given magnitude, not power"},
    ),
    "mel_scale": Entry(
        ("log_mel",),
        "Use Slaney's scale (htk=False, or mel_scale='slaney').",
        {"htk": "the mel scale is HTK's"},
    ),
    "mel_norm": Entry(
        ("log_mel",),
        "Give each filter unit area (norm='slaney').",
        {"none": "the mel filters peak at 1"},
    ),
    "floor": Entry(
        ("log_mel",),
        "Add 1e-10 before the logarithm.",
        {x: f"the floor is {x:g}" for x in (0.0, 1e-12, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5)},
        subtle=True,
    ),
    "flooring": Entry(
        ("log_mel",),
        "Add the floor to the mel power.",
        {"clamped": "the mel power is clamped to the floor"},
    ),
    "logarithm": Entry(
        ("log_mel",),
        "Take the natural logarithm.",
        {"log10": "the logarithm is to base 10", "decibels": "the result is in decibels"},
    ),
    "channels": Entry(
        ("log_mel",),
        "Keep the channels in the order of `audio`, which is AmbiX: W, Y, Z, X.",
        {
            "WXYZ": "the channels are reordered from AmbiX to FuMa",
            "WZXY": "the channels are taken for FuMa and reordered to AmbiX",
            "XZYW": "the channels are reversed",
        },
    ),
    "token_order": Entry(
        ("tokens", "fsa", "masks"),
        "Nest the tokens by scale, then time, then channel.",
        {
            "channel-first": "tokens are nested by scale, channel, time; positions stay as stored",
            "channel-first-moved": "tokens and their positions are nested by scale, channel, time",
        },
        by_part=True,
    ),
    "query_order": Entry(
        ("queries", "msa", "isa", "heads", "masks"),
        "Nest the queries by slot, then time.",
        {"time-first": "queries are nested by time, then slot"},
    ),
    "instance_query": Entry(
        ("queries", "heads"),
        "Read the confidence from each slot's last query, and the poses from those before it.",
        {
            "first": "each slot's first query is read as its instance query",
            "first-moved": "the instance query, with its embedding, comes first in its slot",
        },
    ),
    "encoder_groups": Entry(
        ("tsa", "fsa", "masks"),
        "TSA comes first and stays within a scale; FSA stays within a stretch of time.",
        {"swapped": "TSA and FSA have each other's masks"},
        SECOND_HAND,
    ),
    "decoder_groups": Entry(
        ("msa", "isa", "masks"),
        "MSA comes first and stays within a slot; ISA sees only the other slots.",
        {
            "swapped": "MSA and ISA have each other's masks",
            "isa-sees-own-slot": "ISA attends to its own slot as well",
        },
        SECOND_HAND,
    ),
    "mask_sense": Entry(
        ("masks",),
        "Supply masks that are 1 where a query may attend to a key.",
        {"blocked": "the supplied masks are 1 where attention is forbidden"},
    ),
    "mask": Entry(
        MASKED,
        "Set the forbidden scores to −∞ before the softmax. In PyTorch, True forbids in "
        "nn.MultiheadAttention but allows in scaled_dot_product_attention.",
        {
            "none": "no mask is applied",
            "inverted": "the mask is inverted",
            "after-softmax": "the mask is applied after the softmax",
        },
        PAPER,
        by_part=True,
    ),
    "score_scale": Entry(
        ATTENTION,
        "Divide the scores by √(E / heads).",
        {"root-width": "scores are divided by √E", "none": "scores are not scaled"},
    ),
    "head_split": Entry(
        ATTENTION,
        "Reshape to (batch, tokens, heads, E / heads), then swap tokens and heads.",
        {
            "interleaved": "features are dealt to the heads in turn",
            "unswapped": "(tokens, E) is reshaped straight to (heads, tokens, E / heads)",
        },
    ),
    "projections": Entry(
        ATTENTION,
        "Weights are stored (out, in): compute x @ weight.T.",
        {
            "transposed": "the weights of Q, K, V and the output are transposed",
            "output-transposed": "the weight of the output projection is transposed",
        },
    ),
    "norm_position": Entry(
        LAYERS,
        "Compute LayerNorm(x + branch(x)).",
        {"pre": "the layer computes x + branch(LayerNorm(x))"},
    ),
    "norm_epsilon": Entry(
        (*LAYERS, "probe"),
        "Give LayerNorm an ε of 1e-5.",
        {x: f"LayerNorm's ε is {x:g}" for x in (1e-6, 1e-8, 1e-12, 1e-3)},
        subtle=True,
    ),
    "norm_variance": Entry(
        (*LAYERS, "probe"),
        "Divide the sum of squares by E.",
        {"unbiased": "LayerNorm's variance is divided by E − 1"},
    ),
    "activation": Entry(
        ("ffn",),
        "Use ReLU.",
        {"gelu": "the activation is GELU", "gelu-tanh": "the activation is GELU's tanh form"},
    ),
    "matching": Entry(
        ("assignment",),
        "Minimise the total cost, as scipy.optimize.linear_sum_assignment does.",
        {
            "greedy": "the cheapest remaining pair is matched first",
            "in-order": "each person in turn takes the cheapest free slot",
        },
        SECOND_HAND,
    ),
    "matching_cost": Entry(
        ("assignment",),
        "Match on the mean squared error less λ·sigmoid(logit).",
        {"pose-only": "the matching cost leaves the confidence out"},
    ),
    "matching_span": Entry(
        ("pose_loss", "confidence_loss"),
        "Make one assignment for the whole window.",
        {"frame": "people are matched anew in each frame"},
    ),
    "pose_reduction": Entry(
        ("pose_loss",),
        "Divide by the number of known coordinates in the batch.",
        {"sum": "the squared errors are summed"},
        SECOND_HAND,
    ),
    "confidence_reduction": Entry(
        ("confidence_loss",), "Divide by batch × slots.", {"sum": "the cross-entropies are summed"}
    ),
    "confidence_input": Entry(
        ("confidence_loss",),
        "Give the logits themselves to a loss that applies the sigmoid.",
        {"double-sigmoid": "the sigmoid is applied twice"},
        SECOND_HAND,
    ),
    "confidence_slots": Entry(
        ("confidence_loss",),
        "Count every slot, with the label 0 for those left unmatched.",
        {"matched": "unmatched slots are left out of the confidence loss"},
    ),
    "lambda_on": Entry(
        ("loss",),
        "Compute L_pose + λ·L_c.",
        {"pose": "λ weights the pose term", "neither": "λ is left out"},
        SECOND_HAND,
    ),
    "decay": Entry(
        ("adamw",),
        "Subtract rate × decay × weight, apart from the gradient, as AdamW does.",
        {
            "l2": "the decay is added to the gradient, as in Adam with L2",
            "unscaled": "the decay is not scaled by the learning rate",
            "none": "there is no weight decay",
        },
        PAPER,
    ),
    "adam_epsilon": Entry(
        ("adamw",),
        "Add ε to the root of the corrected second moment, as AdamW does.",
        {
            "inside-root": "ε is added under the root",
            "before-correction": "ε is added before the bias correction, as in Keras",
        },
        PAPER,
    ),
    "bias_correction": Entry(
        ("adamw",),
        "Divide each moment by 1 − β^step, as AdamW does.",
        {"none": "the moments are not corrected for bias"},
        PAPER,
    ),
    "clipping": Entry(
        ("adamw",),
        "Multiply the gradient by min(1, 1 / (norm + 1e-6)).",
        {"none": "the gradient is not clipped", "exact": "clipping adds nothing to the norm"},
        subtle=True,
    ),
    "mpjpe": Entry(
        ("mpjpe_mm",),
        "Measure in the room's coordinates; the root-centred error is metrics.root_mpjpe_mm.",
        {"root-centred": "both poses are centred on their roots"},
        PAPER,
    ),
    "procrustes_reflection": Entry(
        ("pa_mpjpe_mm",),
        "If the rotation's determinant is negative, negate its weakest axis.",
        {"allowed": "the alignment may mirror the pose"},
        PAPER,
    ),
    "procrustes_scale": Entry(
        ("pa_mpjpe_mm",),
        "Fit a scale as well as a rotation and a translation.",
        {"none": "the alignment does not scale the pose"},
        PAPER,
    ),
    "pckh_head": Entry(
        ("pckh",),
        "Take the threshold from the true head and neck, as PCKh does.",
        {"predicted": "the threshold comes from the predicted head and neck"},
        PAPER,
    ),
}
