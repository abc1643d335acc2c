"""The loss of `plus` against its definition, and its whole step."""

from dataclasses import replace

import numpy as np
import pytest
from emulator.checks import assert_passed, check

from soundmhpe.autograd import ops
from soundmhpe.refimpl import VARIANTS
from soundmhpe.refimpl.selftest import routines
from soundmhpe.refimpl.selftest.baselines import BASELINES, compare_baseline_training
from soundmhpe.refimpl.selftest.findings import EXACT
from soundmhpe.refimpl.selftest.steps import compare_prediction


@pytest.mark.parametrize(("joints", "root"), [(1, (0, 0)), (5, (3, 1)), (40, (35, 35))])
def test_joint_distance(backend, joints, root):
    poses, _, targets = scene = routines.scene(backend.dtype, 2, 1, 3, 3 * joints)
    slots = routines.matched(EXACT, *(array.astype(float) for array in scene))
    settings = {"targets": targets, "slots": slots, "count": np.array(7, np.float32)}
    check(backend, ops.joint_distance, poses, **settings, root=root)


def test_a_step_and_its_replay_match_the_reference(bf16):
    assert_passed(compare_baseline_training(bf16, BASELINES["plus"], [([12, 30], 1e-3)]))


def test_prediction_from_audio_matches_the_reference(bf16):
    config = replace(BASELINES["plus"], frames_in=8)
    assert_passed(compare_prediction(bf16, config, VARIANTS["plus"].layout, 2))
