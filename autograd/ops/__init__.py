"""Every operation's plain NumPy definition, forward and backward: the specification."""

from ..tensor import add, matmul, multiply, reshape, scale, total
from .attention import Grouping, attention
from .convolutional import convolve, leaky_batch_norm, max_pool
from .functions import exp, log, relu, softmax
from .layers import add_layer_norm, dropout, linear, standardise
from .losses import confidence_error, focal_error, joint_distance, pose_error
from .rearranging import concatenate, select, swap, take
from .spectral import MelScale, log_mel, mel_intensity, stft

__all__ = [
    "Grouping",
    "MelScale",
    "add",
    "add_layer_norm",
    "attention",
    "concatenate",
    "confidence_error",
    "convolve",
    "dropout",
    "exp",
    "focal_error",
    "joint_distance",
    "leaky_batch_norm",
    "linear",
    "log",
    "log_mel",
    "matmul",
    "max_pool",
    "mel_intensity",
    "multiply",
    "pose_error",
    "relu",
    "reshape",
    "scale",
    "select",
    "softmax",
    "standardise",
    "stft",
    "swap",
    "take",
    "total",
]
