"""The room with partitions, against pyroomacoustics and the sizes that the manual states."""

from dataclasses import replace
from itertools import product

import numpy as np
import pyroomacoustics as pra
import pytest
from scipy.signal import butter, sosfiltfilt

from soundmhpe.refimpl import UserError, plan_takes, render_take
from soundmhpe.refimpl.simulate import LABS
from soundmhpe.refimpl.simulate.sound import acoustics_of, impulse_response

RATE, SIZE, CORNER = 48_000, np.array([9.54, 5.75, 3]), np.array([-4.8, -2.65, 0])
WALLS = 1 - np.exp(-0.1611 * SIZE.prod() / (2 * (SIZE.prod() / SIZE).sum() * 0.45))
PARTITIONS = [
    ((-0.7, 2, 0), (1.1, 2, 1.8)),
    ((-1.3, -2, 0), (0.5, -2, 1.8)),
    ((2.2, -0.8, 0), (2.2, 1, 1.8)),
]
ROOMS = [replace(LABS["ideal"], partitions=p, passband=(1, 1e6)) for p in (True, False)]


def face(low, high, axis, outward, absorption):
    """A wall whose back is towards `outward` along `axis`."""
    corners = np.tile(low, (4, 1)).astype(float)
    u, v = (axis + 1) % 3, (axis + 2) % 3
    corners[1:3, u], corners[2:, v] = high[u], high[v]
    return pra.wall_factory(corners[::outward].T, [absorption], [0.0])


def test_the_early_response_is_that_of_pyroomacoustics():
    walls = []
    for axis, outward in product(range(3), (-1, 1)):
        across = np.diag(SIZE)[axis]
        low = CORNER + across * (outward > 0)
        walls.append(face(low, low + SIZE - across, axis, outward, WALLS))
    for low, high in np.array(PARTITIONS):
        axis = np.argmin(high - low)
        outward = int(np.sign(low[axis]))
        back = outward * 4e-4 * np.eye(3)[axis]  # pyroomacoustics confuses faces that are closer
        walls.append(face(low, high, axis, outward, 0.4))
        walls.append(face(low + back, high + back, axis, -outward, 0.4))
    room = pra.Room(walls, fs=RATE, max_order=6)
    room.set_sound_speed(343)
    for y in (-0.25, 0.25):
        room.add_source([-1, y, 1])
    room.add_microphone([1, 0, 1])
    room.compute_rir()
    latency, samples = pra.constants.get("frac_delay_length") // 2, 1700  # 12 m, within six bounces
    theirs = sum(response[latency : latency + samples] for response in room.rir[0])
    ours, usual = (impulse_response(lab)[0, :samples] for lab in ROOMS)
    band = butter(4, [400, 16_000], "bandpass", fs=RATE, output="sos")
    theirs, ours, usual = sosfiltfilt(band, [theirs, ours, usual])

    def error_db(x):
        return 10 * np.log10(np.sum((x - theirs) ** 2) / np.sum(theirs**2))

    assert error_db(ours) < -35
    assert error_db(usual) > -10


def test_partitions_shorten_the_reverberation_and_change_its_detail():
    surface, added = 2 * (SIZE.prod() / SIZE).sum(), 6 * 1.8**2
    absorbed = (surface * WALLS + added * 0.4) / (surface + added)
    eyring = pra.rt60_eyring(surface + added, SIZE.prod(), absorbed, 0, 343)
    assert eyring == pytest.approx(0.39, abs=0.005)
    unseen, usual = (
        acoustics_of(replace(lab, passband=(50, 1e6))).room.rest[0, :20_000] for lab in ROOMS
    )
    assert pra.experimental.measure_rt60(unseen[2400:], RATE, 30) == pytest.approx(eyring, rel=0.03)
    assert abs(np.corrcoef(unseen[2400:], usual[2400:])[0, 1]) < 0.1


def test_the_same_people_move_alike_in_both_rooms_and_sound_different():
    (usual, before), (unseen, after) = (
        render_take(plan_takes(minutes=0.01, placement="free", take_seconds=0.2, room=room)[0])
        for room in ("usual", "unseen")
    )
    assert np.array_equal(before, after)
    assert np.std(unseen - usual) > 0.3 * np.std(usual)
    assert np.abs(unseen).max() < 1  # nothing is clipped
    with pytest.raises(UserError, match="'usual' or 'unseen'"):
        plan_takes(minutes=1, placement="free", room="attic")
