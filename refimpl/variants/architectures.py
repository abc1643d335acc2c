"""From a configuration to its network."""

from ...autograd import REFERENCE, Backend
from ..errors import UserError
from ..layout import AMP_LAYOUT, Layout
from ..model.base import PoseModel
from ..model.config import ModelConfig
from ..model.network import SoundMHPE
from ..model.statistics import Statistics
from .plus import Plus
from .shibata import Shibata
from .yan import Yan

ARCHITECTURES: dict[str, type[PoseModel]] = {
    SoundMHPE.architecture: SoundMHPE,
    Shibata.architecture: Shibata,
    Yan.architecture: Yan,
    Plus.architecture: Plus,
}


def build_model(
    config: ModelConfig,
    layout: Layout = AMP_LAYOUT,
    statistics: Statistics | None = None,
    *,
    backend: Backend = REFERENCE,
    seed: int = 0,
) -> PoseModel:
    """An untrained network of `config.architecture`."""
    return architecture_of(config)(config, layout, statistics, backend=backend, seed=seed)


def architecture_of(config: ModelConfig) -> type[PoseModel]:
    if config.architecture not in ARCHITECTURES:
        raise UserError(
            f"there is no architecture {config.architecture!r}: use {', '.join(ARCHITECTURES)}"
        )
    return ARCHITECTURES[config.architecture]
