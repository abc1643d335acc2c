"""The model's sizes, and the switches for the paper's ablations."""

from dataclasses import dataclass
from typing import Annotated

from ..errors import UserError
from ..schema import Within, require_limits

Size = Annotated[int, Within(1, 100_000)]
Depth = Annotated[int, Within(1, 1000)]


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the paper's, except where marked as ours."""

    width: Size = 256  # E
    encoder_blocks: Depth = 3  # N_enc
    decoder_blocks: Depth = 2  # N_dec
    slots: Size = 15  # M
    frames_in: Size = 24  # N_in = N_prev + N_out
    frames_out: Size = 8  # N_out
    heads: Size = 8  # ours
    ffn_width: Size = 1024  # ours
    dropout: float = 0.0  # ours
    grouped_encoder: bool = True  # or TSA and FSA attend to everything
    grouped_decoder: bool = True  # or MSA and ISA attend to everything
    query_per_frame: bool = True  # or one query gives all of a slot's poses and its confidence
    architecture: str = "soundmhpe"
    stage_width: Size = 64  # shibata only: the channels of its first stage
    proposals: Size = 100  # yan only: how many seed its pose decoder
    joint_blocks: Depth = 2  # yan only

    def __post_init__(self) -> None:
        require_limits(self)
        if self.slots < 2:
            raise UserError("ISA attends to the other slots, so there must be at least 2 slots")
        if self.width % self.heads:
            raise UserError(f"a width of {self.width} cannot be split among {self.heads} heads")
        if self.frames_out > self.frames_in:
            raise UserError("frames_out cannot exceed frames_in: they are the window's last frames")
        if not 0 <= self.dropout < 1:
            raise UserError("dropout must be at least 0 and below 1")
