"""Every operation's plain NumPy definition, forward and backward: the specification."""

from .attention import Grouping, attention
from .basic import add, concatenate, multiply, reshape, scale, select, total
from .choosing import swap, take
from .convolutional import convolve, leaky_batch_norm, max_pool
from .distance import joint_distance
from .focal import focal_error
from .intensity import mel_intensity
from .layers import add_layer_norm, dropout, linear, standardise
from .losses import confidence_error, pose_error
from .spectral import MelScale, log_mel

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
    "focal_error",
    "joint_distance",
    "leaky_batch_norm",
    "linear",
    "log_mel",
    "max_pool",
    "mel_intensity",
    "multiply",
    "pose_error",
    "reshape",
    "scale",
    "select",
    "standardise",
    "swap",
    "take",
    "total",
]
