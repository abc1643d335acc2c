"""The port's front end, with faster parts swapped in as a mode asks."""

import torch
import torch_port
from torch import Tensor, nn
from torch.nn import functional
from torch_linear import trainable_linear
from workload import Mode

BLOCKS = 8


class Bands(nn.Module):
    """Neighbouring mel filters, as a product over only the bins that they cover."""

    def __init__(self, filters: Tensor, mode: Mode) -> None:
        super().__init__()
        covered = filters.any(0).nonzero()
        self.start, self.stop = int(covered[0]), int(covered[-1]) + 1
        self.filters = nn.Buffer(filters[:, self.start : self.stop].contiguous())
        self.product = trainable_linear if "onednn" in mode else functional.linear

    def forward(self, power: Tensor) -> Tensor:
        return self.product(power[:, self.start : self.stop], self.filters, None)


class LogMel(nn.Module):
    def __init__(self, plain: torch_port.LogMel, mode: Mode) -> None:
        super().__init__()
        blocks = plain.filters.chunk(BLOCKS if "bands" in mode else 1)
        self.blocks = nn.ModuleList(Bands(filters, mode) for filters in blocks)
        self.hann, self.rfft = nn.Buffer(plain.hann), "rfft" in mode

    def forward(self, audio: Tensor) -> Tensor:
        size, signals = len(self.hann), audio.flatten(0, 1)
        if self.rfft:
            spectra = torch.fft.rfft(signals.unflatten(1, (-1, size)) * self.hann)
        else:
            spectra = torch.stft(
                signals, size, size, window=self.hann, center=False, return_complex=True
            ).mT
        real, imaginary = torch.view_as_real(spectra).flatten(0, 1).unbind(-1)
        power = (real * real).addcmul_(imaginary, imaginary)
        parts = [block(power) for block in self.blocks]
        mel = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        return mel.add_(1e-10).log_().unflatten(0, (*audio.shape[:2], -1)).transpose(1, 2)


def front_end(mode: Mode) -> torch_port.FrontEnd:
    port = torch_port.FrontEnd(torch_port.Sizes()).float()
    port.scales = nn.ModuleList(LogMel(plain, mode) for plain in port.scales)
    return port
