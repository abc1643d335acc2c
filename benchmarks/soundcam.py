"""How much a moving person changes a room's response: measured, and simulated in the same room.

    python benchmarks/soundcam.py soundcam_conference.npz

The file holds `responses` (positions, samples) at 48 kHz, `person_xy`, `speaker`, `microphone` and
`floor`, from the conference room of SoundCam (Wang et al., NeurIPS 2023).
"""

import sys
from collections.abc import Mapping

import numpy as np
from scipy.signal import butter, sosfilt

from soundmhpe.autograd import Array
from soundmhpe.refimpl.recording import SAMPLE_RATE
from soundmhpe.refimpl.simulate import Lab
from soundmhpe.refimpl.simulate.sound import impulse_response
from soundmhpe.refimpl.simulate.subjects import REST_DIRECTIONS, SUBJECTS, bodies

EDGES = np.array([0, 3, 20, 85, 200])  # milliseconds after the direct sound
CEILING, RT60 = 2.7, 0.5  # the first is our guess, and the second is measured


def changes(data: Mapping[str, Array]) -> tuple[Array, Array]:
    """The measured and the simulated change in each stretch of the response, in decibels."""
    speaker, microphone = (complex(*data[name][:2]) for name in ("speaker", "microphone"))
    middle, along = (speaker + microphone) / 2, microphone - speaker
    places = (data["person_xy"] @ [1, 1j] - middle) * abs(along) / along
    lab = Lab(
        size=(abs(data["floor"][1]), abs(data["floor"][0]), CEILING),
        origin=(abs(middle.imag), abs(middle.real)),
        rt60=RT60,
        distance=abs(along),
        height=(data["speaker"][2] + data["microphone"][2]) / 2,
        speaker_spacing=0,
    )
    subject = SUBJECTS["B4"]
    pose = subject.pose(REST_DIRECTIONS[None])[:, None]
    simulated = np.array(
        [
            impulse_response(lab, bodies([subject], pose + np.array([at.real, at.imag, 0])))[0]
            for at in places
        ]
    )
    aside = np.abs(places.imag) > 0.5
    pairs = np.flatnonzero(aside[:-1] & aside[1:])
    flight = round(lab.distance / 343 * SAMPLE_RATE)
    return _change(data["responses"], 960, pairs), _change(simulated, flight, pairs)


def _change(responses: Array, direct: int, pairs: Array) -> Array:
    band = butter(4, [200, 16_000], "bandpass", fs=SAMPLE_RATE, output="sos")
    before, after = sosfilt(band, [responses[pairs], responses[pairs + 1]])
    edges = direct - 24 + EDGES * SAMPLE_RATE // 1000
    change, whole = (np.add.reduceat(x**2, edges, axis=1)[:, :-1] for x in (after - before, before))
    return np.asarray(10 * np.log10(change.sum(axis=0) / whole.sum(axis=0)))


if __name__ == "__main__":
    for name, row in zip(("measured", "simulated"), changes(np.load(sys.argv[1])), strict=True):
        print(f"{name:10}", *(f"{value:6.1f}" for value in row))
