"""librosa's log-mel."""

import os

import librosa
import numpy as np
import scipy.fft
from workload import Job, Side

from soundmhpe.autograd import Array
from soundmhpe.refimpl.layout import AMP_LAYOUT


class Librosa(Side):
    def log_mel(self) -> Job:
        audio = self.workload.recording()
        # Made once here; librosa.feature.melspectrogram would make them in every call.
        filters = {
            scale.window: librosa.filters.mel(
                sr=scale.sample_rate, n_fft=scale.window, n_mels=scale.mels
            )
            for scale in AMP_LAYOUT.mel_scales
        }

        def one(window: int) -> Array:
            with scipy.fft.set_workers(int(os.environ.get("OMP_NUM_THREADS", "1"))):
                spectra = librosa.stft(audio, n_fft=window, hop_length=window, center=False)
            return np.log(filters[window] @ np.abs(spectra) ** 2 + 1e-10).transpose(2, 0, 1)

        return lambda: [one(window) for window in filters]
