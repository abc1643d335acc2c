"""How fast sound travels in air, and how much of it the air absorbs."""

import numpy as np

from ...autograd import Array
from .lab import Lab

SPEED_OF_SOUND = 343.0  # at 20 °C


def speed_of_sound(celsius: float) -> float:
    return float(SPEED_OF_SOUND * _warmth(celsius) ** 0.5)


def mean_speed(lab: Lab) -> float:
    return speed_of_sound(sum(lab.temperature) / 2)


def absorption(lab: Lab, hertz: Array) -> Array:
    """Of pressure, in nepers a metre: ISO 9613-1 at sea level and the lab's mean temperature."""
    if not lab.air:
        return np.zeros(len(hertz))
    warmth = _warmth(sum(lab.temperature) / 2)
    kelvin = 293.15 * warmth
    vapour = lab.humidity * 10 ** (4.6151 - 6.8346 * (273.16 / kelvin) ** 1.261)  # per cent
    # The relaxation frequencies of the two gases.
    oxygen = 24 + 4.04e4 * vapour * (0.02 + vapour) / (0.391 + vapour)
    nitrogen = (9 + 280 * vapour * np.exp(-4.17 * (warmth ** (-1 / 3) - 1))) / warmth**0.5
    relaxation = 0.01275 * np.exp(-2239.1 / kelvin) / (oxygen + hertz**2 / oxygen)
    relaxation += 0.1068 * np.exp(-3352 / kelvin) / (nitrogen + hertz**2 / nitrogen)
    return np.asarray(hertz**2 * (1.84e-11 * warmth**0.5 + relaxation / warmth**2.5))


def _warmth(celsius: float) -> float:
    return (celsius + 273.15) / 293.15
