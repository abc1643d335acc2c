"""AdamW on supplied gradients, in float64: in float32 the paper's decay rounds away."""

import numpy as np
import pytest

from soundmhpe.autograd import Backend, Parameters, Scope
from soundmhpe.autograd.optimiser import AdamW, AdamWSettings

LOSS = np.array(1.0)


def optimiser_for(settings, dtype=np.float64):
    scope = Scope(np.random.default_rng(0))
    scope.parameter("weight", scope.random.normal(size=(8, 16)))
    return AdamW(Parameters(scope, Backend("test", np.dtype(dtype))), settings)


@pytest.mark.parametrize(
    ("rate", "settings"),
    [(5e-5, AdamWSettings()), (1e-2, AdamWSettings(0.3, 0.8, 0.95, 1e-3, 2.5))],
)
def test_against_torch(rate, settings):
    torch = pytest.importorskip("torch")
    ours = optimiser_for(settings)
    weight = torch.tensor(ours.parameters.values, requires_grad=True)
    theirs = torch.optim.AdamW(
        [weight], rate, (settings.beta1, settings.beta2), settings.epsilon, settings.weight_decay
    )
    random = np.random.default_rng(1)
    for number, size in enumerate([1e-8, 0.01, 10, 0, 1, 1e-4], 1):  # near ε, plain and clipped
        ours.gradients[:] = random.normal(0, size, 128)
        weight.grad = torch.tensor(ours.gradients)
        theirs.param_groups[0]["lr"] = rate / number
        norm = ours.clip_and_update(LOSS, np.array([rate / number, number]))
        their_norm = torch.nn.utils.clip_grad_norm_([weight], settings.max_norm)
        theirs.step()
        assert norm == pytest.approx(their_norm.item(), rel=1e-14, abs=0)
        assert np.abs(ours.parameters.values - weight.detach().numpy()).max() < 1e-14


def test_the_papers_decay_is_decoupled_and_scaled_by_the_rate():
    optimiser = optimiser_for(AdamWSettings())
    before = optimiser.parameters.values.copy()
    optimiser.clip_and_update(LOSS, np.array([5e-5, 1]))
    assert 1 - optimiser.parameters.values / before == pytest.approx(5e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("gradient", "loss"), [(np.nan, 1), (-np.inf, 1), (1, np.nan), (1, np.inf)]
)
def test_anything_not_finite_changes_nothing(gradient, loss):
    optimiser = optimiser_for(AdamWSettings())
    optimiser.gradients[:] = 1
    optimiser.clip_and_update(LOSS, np.array([0.1, 1]))
    state = [optimiser.parameters.values, optimiser.first, optimiser.second]
    before = np.copy(state)
    optimiser.gradients[5] = gradient
    norm = optimiser.clip_and_update(np.array(loss, float), np.array([0.1, 2]))
    assert np.array_equal(state, before)
    assert np.isfinite(norm) == np.isfinite(gradient)


def test_a_gradient_whose_square_overflows_float32_is_clipped():
    optimiser = optimiser_for(AdamWSettings(weight_decay=0), np.float32)
    before = optimiser.parameters.values.copy()
    optimiser.gradients[:] = 1e30
    norm = optimiser.clip_and_update(LOSS, np.array([0.1, 1]))
    assert norm.dtype == np.float32
    assert before - optimiser.parameters.values == pytest.approx(0.1, rel=1e-5)


def test_the_working_copy_follows_the_master_weights():
    optimiser = optimiser_for(AdamWSettings(), np.float16)
    parameters, before = optimiser.parameters, optimiser.parameters.working.copy()
    optimiser.gradients[:] = 1
    optimiser.clip_and_update(LOSS, np.array([0.1, 1]))
    assert np.all(parameters.working < before)
    assert np.array_equal(parameters.working, parameters.values.astype(np.float16))


def test_by_default_the_norm_is_clipped_to_one_and_settings_cannot_change():
    optimiser = optimiser_for(AdamWSettings())
    optimiser.gradients[:] = 1
    optimiser.clip_and_update(LOSS, np.array([0.1, 1]))
    assert np.linalg.norm(optimiser.first) == pytest.approx(1 - 0.9)
    with pytest.raises(AttributeError):  # a recorded step would not notice
        optimiser.settings.max_norm = 2
