"""The public API. A name is imported when it is first used, so that commands start at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data.dataset import Dataset as Dataset
    from .data.features import Recording as Recording
    from .data.features import from_features as from_features
    from .data.folder import open_dataset as open_dataset
    from .data.simulated import simulated_dataset as simulated_dataset
    from .data.simulated import write_simulation as write_simulation
    from .devices import open_device as open_device
    from .errors import UserError as UserError
    from .evaluation.evaluate import evaluate as evaluate
    from .evaluation.table import metrics_table as metrics_table
    from .layout import AMP_LAYOUT as AMP_LAYOUT
    from .layout import Layout as Layout
    from .layout import Scale as Scale
    from .model.base import PoseModel as PoseModel
    from .model.config import ModelConfig as ModelConfig
    from .model.inference import Estimate as Estimate
    from .model.inference import Predictor as Predictor
    from .model.loss import set_loss as set_loss
    from .model.network import SoundMHPE as SoundMHPE
    from .presets import PRESETS as PRESETS
    from .schedule import Schedule as Schedule
    from .simulate import Lab as Lab
    from .simulate import open_lab as open_lab
    from .simulate import plan_takes as plan_takes
    from .simulate import render_take as render_take
    from .skeleton import AMP_SKELETON as AMP_SKELETON
    from .skeleton import Skeleton as Skeleton
    from .spectrogram import log_mel as log_mel
    from .spectrogram import multi_scale_log_mel as multi_scale_log_mel
    from .tracking.tracker import Tracker as Tracker
    from .tracking.tracks import Tracks as Tracks
    from .training.checkpoint import load_model as load_model
    from .training.checkpoint import save_checkpoint as save_checkpoint
    from .training.folder import claim_folder as claim_folder
    from .training.folder import new_folder as new_folder
    from .training.loop import train as train
    from .training.run import train_and_report as train_and_report
    from .variants import VARIANTS as VARIANTS
    from .variants.architectures import build_model as build_model

_MODULES = {
    ".variants.architectures": ["build_model"],
    ".data.dataset": ["Dataset"],
    ".data.features": ["Recording", "from_features"],
    ".data.folder": ["open_dataset"],
    ".data.simulated": ["simulated_dataset", "write_simulation"],
    ".devices": ["open_device"],
    ".errors": ["UserError"],
    ".evaluation.evaluate": ["evaluate"],
    ".evaluation.table": ["metrics_table"],
    ".layout": ["AMP_LAYOUT", "Layout", "Scale"],
    ".model.base": ["PoseModel"],
    ".model.config": ["ModelConfig"],
    ".model.inference": ["Estimate", "Predictor"],
    ".model.loss": ["set_loss"],
    ".model.network": ["SoundMHPE"],
    ".presets": ["PRESETS"],
    ".simulate": ["Lab", "open_lab", "plan_takes", "render_take"],
    ".skeleton": ["AMP_SKELETON", "Skeleton"],
    ".spectrogram": ["log_mel", "multi_scale_log_mel"],
    ".tracking.tracker": ["Tracker"],
    ".tracking.tracks": ["Tracks"],
    ".training.checkpoint": ["load_model", "save_checkpoint"],
    ".training.folder": ["claim_folder", "new_folder"],
    ".training.loop": ["train"],
    ".training.run": ["train_and_report"],
    ".schedule": ["Schedule"],
    ".variants": ["VARIANTS"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
