"""The cross-check against the PyTorch port, as it is and with faults planted in it."""

import sys

import pytest

from soundmhpe.refimpl.crosscheck import assert_agrees, compare, make_case

pytest.importorskip("torch")
import crosscheck_torch
from faulty_port import CATALOGUED, UNCATALOGUED, port_with, shortcoming

FAULTS = CATALOGUED | UNCATALOGUED
PRECISIONS = ("float64", "float32", "bf16")
ABLATIONS = ["no-ame", "no-tpd", "standard-encoder", "standard-decoder"]
ABLATIONS += ["windows-quarter", "windows-half", "windows-two"]
QUICK = {"mask after softmax", "per frame", "Adam with L2", "L1"}


def outputs(case, *faults, precision="float32"):
    return port_with(*(FAULTS[name].edits for name in faults))(case, precision).outputs()


def slow_unless(quick, value):
    return pytest.param(value, marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize("seed", [slow_unless(seed == 0, seed) for seed in range(20)])
def test_the_port_passes(seed):
    case = make_case(seed=seed)
    for precision in PRECISIONS:
        report = assert_agrees(case, crosscheck_torch.Port(case, precision).outputs())
        assert report["poses"].precision == precision
        unsettled = [check.name for check in report.checks if check.status != "agrees"]
        assert all(name.startswith("gradients.") for name in unsettled)
        assert len(unsettled) <= (24 if precision == "bf16" else 0)


@pytest.mark.parametrize("variant", [slow_unless(v == "no-tpd", v) for v in ABLATIONS])
def test_an_ablation_passes(variant):
    case = make_case(variant=variant)
    report = assert_agrees(case, outputs(case))
    assert {check.status for check in report.checks} == {"agrees"}


@pytest.mark.slow
def test_faults_are_named_in_an_ablation_too():
    case = make_case(variant="no-tpd")
    faulty = compare(case, outputs(case, "HTK", "scaled by √E"))
    assert faulty.causes == ["mel_scale=htk", "score_scale=root-width"]


@pytest.mark.slow
def test_the_port_passes_at_the_papers_size():
    case = make_case("paper")
    assert case["log_mel.2"].shape == (4, 6, 4, 512)
    report = assert_agrees(case, crosscheck_torch.Port(case, "float32").outputs())
    assert {check.status for check in report.checks} == {"agrees"}


@pytest.mark.slow
def test_the_example_as_a_script(case, tmp_path, monkeypatch):
    files = tmp_path / "case.npz", tmp_path / "torch.npz"
    case.save(files[0])
    monkeypatch.setattr(sys, "argv", ["crosscheck_torch.py", *map(str, files)])
    crosscheck_torch.main()
    assert_agrees(*files)
    with pytest.raises(SystemExit):
        crosscheck_torch.main()


@pytest.mark.parametrize("name", [slow_unless(name in QUICK, name) for name in FAULTS])
def test_a_fault_is_caught_at_its_stage_and_rightly_named(case, name):
    report = compare(case, outputs(case, name))
    assert not shortcoming(report, FAULTS[name]), report


def test_three_faults_at_once_are_all_reported_and_can_be_declared(case):
    theirs = outputs(case, "HTK", "scaled by √E", "double sigmoid")
    report = compare(case, theirs)
    causes = ["mel_scale=htk", "score_scale=root-width", "confidence_input=double-sigmoid"]
    assert report.causes == causes
    assert report["tokens"].status == report["encoder.blocks.0.ffn"].status == "agrees"
    assert report["gradients.tokens"].follows == ["encoder.blocks.0.tsa"]
    assert report["log_mel.0"].causes[0].contradicts == "choice"
    assert_agrees(case, theirs, declare=causes)


@pytest.mark.slow
def test_an_unknown_fault_is_located_and_hides_no_other(case):
    report = compare(case, outputs(case, "one head doubled", "GELU"))
    assert "the error sits in head 1 (of 2)" in report["encoder.blocks.0.tsa"].notes
    assert report.causes == ["activation=gelu"]


def test_a_pair_of_faults_in_one_stage(case):
    report = compare(case, {"log_mel.0": outputs(case, "magnitude", "dB")["log_mel.0"]})
    assert set(report.causes) == {"spectrum=magnitude", "logarithm=decibels"}


def test_the_frame_that_centring_adds(case):
    port = port_with({"center=False": "center=True"})(case)
    spectrogram = port.front_end(port.given("audio"))[0].numpy()
    report = compare(case, {"log_mel.0": spectrogram})
    assert report["log_mel.0"].status == "invalid"
    assert report.causes == ["framing=centred-reflect"]


def test_a_fault_in_one_kind_of_layer_from_the_end_result(case):
    port = port_with({"apart(start // max(sizes.spans))": "apart(0 * start)"})
    report = compare(case, {"poses": port(case).outputs()["poses"]})
    assert report.causes == ["fsa:mask=none"]
    assert report["poses"].causes[0].contradicts == "paper"


@pytest.mark.slow
def test_faults_from_the_weights_gradients_alone(case):
    theirs = outputs(case, "HTK", "GELU")
    names = [name.replace("weights.", "gradients.") for name in case if name.startswith("weights.")]
    report = compare(case, {name: theirs[name] for name in names})
    assert set(report.causes) == {"mel_scale=htk", "activation=gelu"}


def test_one_bf16_number_is_too_little_to_name_a_cause(case):
    theirs = outputs(case, "double sigmoid", precision="bf16")
    few = {name: theirs[name] for name in ("poses", "logits", "loss.confidence")}
    check = compare(case, few)["loss.confidence"]
    assert (check.status, check.causes) == ("differs", [])
    assert check.possible[0][0].name == "confidence_input=double-sigmoid"

    few["gradients.logits"] = theirs["gradients.logits"]
    assert compare(case, few)["loss.confidence"].causes == check.possible[0]
