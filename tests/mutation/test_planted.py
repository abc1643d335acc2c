from importlib import import_module
from pathlib import Path


def test_each_fault_still_has_its_place_and_its_test(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    planted = import_module("planted")
    for fault in planted.FAULTS:
        kernels = (planted.ROOT / "kernels" / fault.file).read_text("utf-8")
        assert kernels.count(fault.right) == 1, fault
        file, name = fault.test_id.split("::")
        assert f"def {name}(" in (planted.ROOT / file).read_text("utf-8"), fault
