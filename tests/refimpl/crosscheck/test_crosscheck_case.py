"""What a case holds."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from soundmhpe.autograd import Tensor, backward
from soundmhpe.autograd.ops.matching import matching_costs
from soundmhpe.refimpl import VARIANTS, build_model
from soundmhpe.refimpl.crosscheck import compare, make_case, read_case
from soundmhpe.refimpl.crosscheck.catalogue import CATALOGUE
from soundmhpe.refimpl.crosscheck.conventions import OURS
from soundmhpe.refimpl.crosscheck.precision import rounded
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.layout import AMP_SKELETON, Layout, Scale
from soundmhpe.refimpl.model.config import ModelConfig
from soundmhpe.refimpl.model.loss import set_loss
from soundmhpe.refimpl.model.network import SoundMHPE
from soundmhpe.refimpl.training.checkpoint import save_checkpoint

SMALL = ModelConfig(width=8, heads=2, ffn_width=8, slots=2, frames_in=4, frames_out=1, dropout=0.5)


def test_the_stages_add_up_to_the_model(case):
    model = case.graph.model
    prediction = model(model.front_end(Tensor(case["audio"], model.backend)))
    loss = set_loss(prediction, model.targets(case["truth"]))
    flat = np.zeros_like(model.parameters.values)
    backward(loss, model.parameters.views(flat))

    whole = {f"gradients.{name}": x for name, x in model.parameters.unpack(flat).items()}
    whole |= {"poses": prediction.poses.data, "logits": prediction.logits.data, "loss": loss.data}
    for name, expected in whole.items():
        assert np.abs(case[name] - expected).max() < 1e-12 * np.abs(expected).max(), name


def test_the_file_needs_only_the_plainest_reader(case, tmp_path):
    case.save(tmp_path / "case.npz")
    with np.load(tmp_path / "case.npz") as arrays:
        assert {arrays[name].dtype.str for name in arrays} == {"<f8", "<i4", "|u1"}
        assert all(arrays[name].flags.c_contiguous for name in arrays)
        assert arrays["audio"].shape == (6, 4, 3200)
        shapes = [arrays[f"log_mel.{k}"].shape for k in range(3)]
        assert shapes == [(6, 20, 4, 17), (6, 10, 4, 23), (6, 5, 4, 29)]
    header = read_case(tmp_path / "case.npz").header
    assert (header["version"], header["variant"]) == (2, "soundmhpe")


def test_no_two_axes_are_equally_long(case):
    sizes = {}
    for name, axes in case.graph.axes.items():
        if not name.startswith(("gradients.", "masks.")):
            for axis, size in zip(axes, case[name].shape, strict=True):
                sizes.setdefault(size, set()).add(axis)
    assert len(sizes) > 15
    assert all(len(axes) == 1 for axes in sizes.values()), sizes


def test_there_are_0_to_3_people_and_a_clear_best_assignment(case):
    present = case["assignment"] >= 0
    assert set(present.sum(1)) == {0, 1, 2, 3}
    costs = matching_costs(
        case["poses"], case["logits"], case.graph.model.targets(case["truth"]), 0.5
    )
    for table, people in zip(costs, present, strict=True):
        if count := int(people.sum()):
            totals = [table[people][range(count), p].sum() for p in permutations(range(8), count)]
            assert np.diff(sorted(totals))[0] > 0.03


def test_a_seed_decides_the_case(case):
    assert np.array_equal(make_case(seed=0)["loss"], case["loss"])
    assert make_case(seed=1)["loss"] != case["loss"]


def test_a_case_from_a_checkpoint(tmp_path):
    model = SoundMHPE(SMALL, Layout(AMP_SKELETON, 50, 2, (Scale(1, 9),), 8000))
    save_checkpoint(tmp_path / "model.npz", model)
    case = make_case(checkpoint=tmp_path / "model.npz")
    assert np.array_equal(case["weights.decoder.slots"], model.decoder.slots.data)
    assert compare(case, {name: rounded(x, "float32") for name, x in case.items()}).passed
    assert compare(case, {"log_mel.0": case["log_mel.0"] / np.log(10)}).causes == [
        "logarithm=log10"
    ]

    save_checkpoint(
        tmp_path / "model.npz", SoundMHPE(SMALL, Layout(AMP_SKELETON, 50, 2, (Scale(1, 9),)))
    )
    with pytest.raises(UserError, match="takes features"):
        make_case(checkpoint=tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda a: a.pop("truth"), "no 'truth'"),
        (lambda a: a.update(audio=a["audio"][:1]), "audio has been changed"),
        (lambda a: a.update(header=np.frombuffer(b"[1]", np.uint8)), "not a usable case"),
        (
            lambda a: a.update(
                header=np.frombuffer(
                    a["header"].tobytes().replace(b'"version": 2', b'"version": 3'), np.uint8
                )
            ),
            "version 3",
        ),
    ],
)
def test_an_edited_case_is_refused(case, tmp_path, edit, message):
    arrays = dict(case)
    edit(arrays)
    np.savez(tmp_path / "case.npz", **arrays)
    with pytest.raises(UserError, match=message):
        read_case(tmp_path / "case.npz")


def test_a_case_of_version_1_still_opens(case, tmp_path):
    sizes = "width encoder_blocks decoder_blocks slots frames_in frames_out heads ffn_width dropout"
    layout = "skeleton fps channels scales sample_rate"
    header = case.header | {"version": 1}
    for part, names in (("model", sizes), ("layout", layout)):
        header[part] = {name: header[part][name] for name in names.split()}
    old = dict(case) | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez(tmp_path / "old.npz", **old)
    assert compare(tmp_path / "old.npz", {"poses": case["poses"]}).passed


def test_a_checkpoint_names_its_variant_and_a_baseline_is_refused(tmp_path):
    for name in ("no-tpd", "yan"):
        variant = VARIANTS[name]
        model = build_model(replace(SMALL, **variant.changes), variant.layout)
        save_checkpoint(tmp_path / f"{name}.npz", model)
    assert make_case(checkpoint=tmp_path / "no-tpd.npz").header["variant"] == "no-tpd"
    with pytest.raises(UserError, match="is the variant no-tpd, not no-ame"):
        make_case(checkpoint=tmp_path / "no-tpd.npz", variant="no-ame")
    with pytest.raises(UserError, match="neither the paper's model"):
        make_case(checkpoint=tmp_path / "yan.npz")
    with pytest.raises(UserError, match="no case for the variant 'yan'"):
        make_case(variant="yan")


def test_every_convention_is_in_the_catalogue():
    assert CATALOGUE.keys() == vars(OURS).keys()


def test_rounding_to_bf16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    x[:4] = 1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan  # two ties
    assert np.array_equal(rounded(x, "bf16"), x.astype(bfloat16).astype(np.float32), equal_nan=True)
