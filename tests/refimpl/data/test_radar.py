from dataclasses import replace

import numpy as np
import pytest

from soundmhpe.refimpl.data.mars import MARS_SKELETON, RADAR_X, Clip
from soundmhpe.refimpl.data.radar import at_speed, grids, mirrored, varied

LEFT, RIGHT = MARS_SKELETON.indices("HandLeft", "HandRight")


def waving(frames=40):
    """The left hand alone moves, and the radar sees it alone, as 20 points a frame."""
    poses = np.tile(np.float32([RADAR_X, 2, -0.9]), (frames, 25, 1))
    poses[:, LEFT] = np.linspace([0.4, 1.6, -0.5], [0.8, 2, 0.5], frames)
    points = np.hstack([poses[:, LEFT] - [RADAR_X, 0, 0], np.tile([0.5, 9], (frames, 1))])
    return Clip(np.float32(points).repeat(20, 0), np.arange(frames).repeat(20), poses)


def test_a_point_lights_its_cell_of_each_view_and_an_empty_frame_none():
    clip = Clip(np.float32([[-0.9, 1.55, 1, -0.5, 9]]), np.array([1]), np.zeros((3, 25, 3)))
    empty, (density, doppler), after = np.sinh(grids(clip)).reshape(3, 2, 3, 8, 8)
    assert [np.unravel_index(view.argmax(), (8, 8)) for view in density] == [(0, 7), (2, 7), (0, 2)]
    np.testing.assert_allclose(doppler, -0.5 * density, atol=1e-5)
    assert not empty.any() and not after.any()


def test_features_hardly_depend_on_the_number_of_points_and_not_on_poses_or_later_frames():
    clip = waving()
    twice = Clip(clip.points.repeat(2, 0), clip.frame.repeat(2), clip.poses * np.nan)
    np.testing.assert_allclose(grids(twice), grids(clip), atol=0.03)
    cut = Clip(clip.points[:205], clip.frame[:205], clip.poses)
    np.testing.assert_array_equal(grids(cut)[:10], grids(clip)[:10])


def test_in_a_mirror_the_points_lie_on_the_other_hand():
    clip = waving()
    image = mirrored(clip)
    hand = image.poses[image.frame, RIGHT] - [RADAR_X, 0, 0]
    np.testing.assert_allclose(image.points[:, :3], hand, atol=1e-6)
    assert (image.points[:, 0] < 0).all() and (image.points[:, 3:] == clip.points[:, 3:]).all()


@pytest.mark.parametrize(("speed", "sources"), [(2, [0, 2]), (0.6, [0, 1, 1, 2, 2, 3])])
def test_another_speed_keeps_points_with_their_poses_and_scales_doppler(speed, sources):
    clip = waving(4)
    copy = at_speed(clip, speed)
    np.testing.assert_array_equal(copy.poses, clip.poses[sources])
    np.testing.assert_allclose(copy.points[:, 1:3], copy.poses[copy.frame, LEFT, 1:])
    np.testing.assert_allclose(copy.points[:, 3], 0.5 * speed)


def test_copies_differ_but_their_points_stay_on_the_joint():
    clip = waving()
    copies = list(varied([clip], 10, np.random.default_rng(0)))
    for copy, hand in zip(copies, [LEFT, RIGHT] * 5, strict=True):
        errors = copy.points[:, :3] + [RADAR_X, 0, 0] - copy.poses[copy.frame, hand]
        assert np.abs(errors.mean(0)).max() < 0.04 and errors.std(0).max() < 0.07
        assert 0.6 < len(copy.points) / len(copy.poses) / 20 <= 1
    assert np.ptp([len(copy.poses) for copy in copies]) > 15
    assert np.ptp([np.ptp(copy.poses[..., 2]) for copy in copies]) > 0.15
    np.testing.assert_array_equal(clip.points, waving().points)
    np.testing.assert_array_equal(clip.poses, waving().poses)


def test_lost_joints_stay_lost_and_spoil_nothing_else():
    lost = replace(waving(1), poses=np.full((1, 25, 3), np.nan, np.float32))
    whole, blank = varied([waving(), lost], 1, np.random.default_rng(0))
    assert np.isfinite(whole.poses).all() and np.isnan(blank.poses).all()
    assert np.isfinite(grids(blank)).all()
