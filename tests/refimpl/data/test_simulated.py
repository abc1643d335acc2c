import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from tqdm import tqdm

from soundmhpe.autograd import REFERENCE, Tensor, ops
from soundmhpe.refimpl import simulate
from soundmhpe.refimpl.data import parallel, simulated
from soundmhpe.refimpl.data.folder import open_dataset
from soundmhpe.refimpl.data.simulated import simulated_dataset, write_simulation
from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.audio import open_audio
from soundmhpe.refimpl.layout import AMP_LAYOUT

PLANS = simulate.plan_takes(minutes=0.08, placement="free", take_seconds=0.5)  # of 10 frames


@pytest.fixture(scope="module")
def in_memory():
    return simulated_dataset(PLANS, AMP_LAYOUT, REFERENCE, progress=False)


def test_each_take_lands_in_its_place(in_memory):
    assert in_memory.simulated
    assert {take.people for take in in_memory.takes} == {1, 2, 3}
    for index, plan in enumerate(PLANS):
        audio, poses = simulated.render_take(plan)
        expected = ops.log_mel(Tensor(audio), scale=AMP_LAYOUT.mel_scales[2]).data
        np.testing.assert_allclose(in_memory.features[2][2 * index :][:2], expected, atol=1e-4)
        placed, people = in_memory.poses[8 * index :][:8], len(plan.subjects)
        assert placed[:, :people].tolist() == poses[:8].tolist()
        assert np.isnan(placed[:, people:]).all()


def test_a_written_simulation_opens_as_the_same_data(in_memory, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_simulation(tmp_path, PLANS, progress=False)
    data = open_dataset(tmp_path, AMP_LAYOUT, REFERENCE, progress=False)

    assert (data.takes, data.simulated) == (in_memory.takes, True)
    np.testing.assert_array_equal(data.poses, in_memory.poses)
    for read, rendered in zip(data.features, in_memory.features, strict=True):
        np.testing.assert_allclose(read, rendered, atol=0.02)  # 24 bits, in the quietest bands
    assert soundfile.info(tmp_path / "takes/00000.wav").subtype == "PCM_24"
    assert open_audio([tmp_path / "takes/00000.wav"], sample_rate=48_000).ambisonics == "ambix"
    wav = (tmp_path / "takes/00000.wav").read_bytes()
    assert int.from_bytes(wav[4:8], "little") == len(wav) - 8
    with pytest.raises(UserError, match=r"manifest\.toml exists already"):
        write_simulation(tmp_path, PLANS[:1], progress=False)
    (tmp_path / "manifest.toml").unlink()
    with pytest.raises(UserError, match="takes exists already"):
        write_simulation(tmp_path, PLANS[:1], progress=False)
    assert len(list(tmp_path.glob("takes/*"))) == 2 * len(PLANS)


def test_an_interrupted_simulation_stops_and_tidies_up(tmp_path, monkeypatch):
    rendered, render = [], simulated.render_take
    monkeypatch.setattr(simulated, "render_take", lambda p: rendered.append(p) or render(p))
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)

    def interrupt(bar):
        raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_simulation(tmp_path, PLANS * 30, progress=False)
    assert 0 < len(rendered) < 150
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [
        ({"minutes": 1e12}, "up to 6000"),
        ({"minutes": 1, "take_seconds": 1e9}, "at most 3600 s"),
        ({"minutes": 6000, "take_seconds": 0.05}, "the most is 200,000"),
    ],
)
def test_absurd_sizes_are_refused_with_the_limit(sizes, limit):
    with pytest.raises(UserError, match=limit):
        simulate.plan_takes(placement="marks", **sizes)


@pytest.mark.skipif(sys.platform == "win32", reason="its allocator refuses")
def test_more_than_memory_holds_is_refused():
    with pytest.raises(UserError, match="GB of memory"):
        simulated_dataset([replace(PLANS[0], frames=10**10)], AMP_LAYOUT, REFERENCE)


def test_a_broken_clip_is_reported_before_any_take(tmp_path, monkeypatch):
    monkeypatch.setattr(simulated, "render_take", None)
    (clip := tmp_path / "broken.bvh").write_text("HIERARCHY")
    plans = [*PLANS, replace(PLANS[0], clips=(clip,))]
    with pytest.raises(UserError, match=r"broken\.bvh"):
        simulated_dataset(plans, AMP_LAYOUT, REFERENCE, progress=False)
    with pytest.raises(UserError, match=r"broken\.bvh"):
        write_simulation(tmp_path, plans, progress=False)


def test_a_layout_that_the_simulator_cannot_serve():
    with pytest.raises(UserError, match="the simulator needs"):
        simulated_dataset(PLANS, replace(AMP_LAYOUT, fps=10), REFERENCE)


def test_importing_loads_no_numba(tmp_path):
    modules = ", ".join(f"soundmhpe.refimpl.data.{m}" for m in ("simulated", "folder", "mars"))
    script = f"import sys, {modules}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_what_a_killed_simulation_left_is_replaced(tmp_path):
    (tmp_path / ".takes.partial" / "takes").mkdir(parents=True)
    (tmp_path / ".takes.partial" / "takes" / "00099.wav").write_bytes(b"RIFF")
    write_simulation(tmp_path, PLANS[:3], progress=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.toml", "takes"]
    assert len(list(tmp_path.glob("takes/*"))) == 6
