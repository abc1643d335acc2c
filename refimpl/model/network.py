"""SoundMHPE: multi-scale log-mel, then the encoder (AME), then the decoder (TPD)."""

from collections.abc import Sequence

from ...autograd import Array, Scope, Tensor
from .base import PoseModel
from .decoder import Decoder, Prediction
from .encoder import Encoder


class SoundMHPE(PoseModel):
    """By default the paper's network; its ablations are other configurations and layouts.

    >>> import numpy as np
    >>> model = SoundMHPE()
    >>> model.parameters.count
    6090304
    >>> audio = Tensor(np.zeros((1, 4, 57_600), np.float32))
    >>> model(model.front_end(audio)).poses.shape
    (1, 15, 8, 63)
    """

    architecture = "soundmhpe"

    def build(self, scope: Scope) -> None:
        config, layout = self.config, self.layout
        self.encoder = Encoder(scope / "encoder", config, layout)
        self.decoder = Decoder(scope / "decoder", config, self.encoder.tokens, layout.coordinates)

    def forward(self, standardised: Sequence[Tensor], seeds: Array | None) -> Prediction:
        return self.decoder(self.encoder(standardised, seeds), seeds)
