import json
from pathlib import Path

import numpy as np
import pytest

from soundmhpe.refimpl import Estimate, ModelConfig, Recording, SoundMHPE, UserError, from_features
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data import wifi
from soundmhpe.refimpl.data.wifi import WIFI_LAYOUT, csi_features, open_wifi
from soundmhpe.refimpl.evaluation import oracle
from soundmhpe.refimpl.evaluation.oracle import oracle_mpjpe

h5py = pytest.importorskip("h5py")

BODY = np.random.default_rng(0).uniform(0, 1.5, (14, 3))
NAMES = {
    "train": [f"S12_01_{n}" for n in (100, 98, 99, 101, 102, 104, 9)] + ["S11_02_103"],
    "test": [f"S13_05_{n}" for n in range(7, 11)],
}


def write_csi(path, csi, name="csi_out"):
    """As MATLAB 7.3 does: a 512-byte preamble, and complex numbers as compressed pairs."""
    stored = np.empty(csi.shape, [("real", "<f8"), ("imag", "<f8")])
    stored["real"], stored["imag"] = csi.real, csi.imag
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset(name, data=stored, compression="gzip")


@pytest.fixture
def folder(tmp_path):
    """A frame's amplitude is its number. People stand 2 m apart, in a new order in each frame."""
    random = np.random.default_rng(0)
    for group, names in NAMES.items():
        part = tmp_path / f"{group}_data"
        for kind in ("csi", "keypoint"):
            (part / kind).mkdir(parents=True)
        (part / f"{group}_data_list.txt").write_text("\ufeff" + " \r\n\r\n".join(names), "utf-8")
        for name in names:
            number, people = int(name.split("_")[2]), int(name[2])
            phases = random.uniform(-3, 3, (20, 30, 3, 3))
            write_csi(part / f"csi/{name}.mat", number * np.exp(1j * phases))
            poses = [BODY + np.array([2 * n, 0.01 * number, 0]) for n in range(people)]
            np.save(part / f"keypoint/{name}.npy", np.roll(poses, number, axis=0))
    return tmp_path


def test_takes_are_runs_of_frames_whose_people_keep_their_places(folder, monkeypatch, caplog):
    monkeypatch.setattr(wifi, "FILES_PER_JOB", 5)
    with caplog.at_level("INFO"):
        data = open_wifi(folder)
    assert "3 of 12 frames" in caplog.text
    assert [(t.name, t.group, t.frames, t.people) for t in data.takes] == [
        ("S11_02_103", "train", 1, 1),
        ("S12_01_9", "train", 1, 2),
        ("S12_01_98", "train", 5, 2),
        ("S12_01_104", "train", 1, 2),
        ("S13_05_7", "test", 4, 3),
    ]
    numbers = [103, 9, 98, 99, 100, 101, 102, 104, 7, 8, 9, 10]
    np.testing.assert_allclose(data.features[0][:, 179, 29], numbers, rtol=1e-6)
    shifts = np.array([[[2 * n, 0.01 * frame, 0] for n in (0, 1)] for frame in range(98, 103)])
    expected = (BODY + shifts[:, :, None]) * [1, -1, -1]
    np.testing.assert_allclose(data.poses[2:7, :2], expected, rtol=1e-6)
    assert np.isnan(data.poses[2:7, 2]).all()


def test_features_are_rid_of_each_receivers_line():
    random, carriers = np.random.default_rng(1), np.arange(30)
    csi, expected = np.empty((1, 20, 30, 3, 3), complex), np.empty((3, 3, 20, 60))
    for receiver, packet in np.ndindex(3, 20):
        amplitudes = random.uniform(1, 40, (3, 30))
        channel = random.normal(0, 0.2, (3, 30)) + random.uniform(-0.8, 0.8, (3, 1))
        clock = random.uniform(-9, 9) + random.uniform(-1.5, 1.5) * carriers
        csi[0, packet, :, :, receiver] = (amplitudes * np.exp(1j * (channel + clock))).T
        line = np.polyval(np.polyfit(np.tile(carriers, 3), channel.ravel(), 1), carriers)
        expected[receiver, :, packet] = np.hstack([amplitudes, channel - line])
    assert np.abs(csi_features(csi)[0] - expected.reshape(180, 60)).max() < 1e-5


def test_the_cache_serves_until_a_file_changes(folder, monkeypatch):
    open_wifi(folder)
    with monkeypatch.context() as patch:
        patch.delattr(wifi, "_read_csi")
        assert not open_wifi(folder).features[0].flags.writeable
    write_csi(folder / "test_data/csi/S13_05_10.mat", np.full((20, 30, 3, 3), 3 + 4j))
    assert open_wifi(folder).features[0][-1, 0, 0] == 5
    assert len([*folder.glob("cache/*.npy")]) == 2


@pytest.mark.parametrize("part", ["features", "poses"])
def test_a_damaged_cache_is_built_again(folder, part):
    open_wifi(folder)
    [path] = folder.glob(f"cache/*.{part}.npy")
    content = path.read_bytes()
    path.write_bytes(content[:200] + bytes([content[200] ^ 1]) + content[201:])
    open_wifi(folder)
    assert path.read_bytes() == content


CSI, KEYPOINTS, LIST = "csi/S13_05_8.mat", "keypoint/S13_05_8.npy", "test_data_list.txt"


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (CSI, Path.unlink, "cannot read"),
        (CSI, lambda path: path.write_bytes(path.read_bytes()[:3000]), "MATLAB 7.3"),
        (CSI, lambda path: write_csi(path, np.ones((3, 3, 30, 20))), r"shape \(3, 3, 30, 20\)"),
        (CSI, lambda path: write_csi(path, np.ones((20, 30, 3, 3)), "csi"), "csi_out"),
        (CSI, lambda path: write_csi(path, np.full((20, 30, 3, 3), np.nan)), "NaN"),
        (KEYPOINTS, lambda path: np.save(path, np.ones((1, 17, 3))), "14, 3"),
        (KEYPOINTS, lambda path: np.save(path, np.array([{}])), "not a plain array"),
        (LIST, lambda path: path.write_text("S13_05_8\n../x_1"), "line 2.*not a name"),
        (LIST, lambda path: path.write_text("S13_05_8\nS13_05_8"), "line 2.*twice"),
        (LIST, lambda path: path.write_text("\n"), "no frames"),
    ],
)
def test_a_bad_file_is_named(folder, name, damage, message):
    damage(folder / "test_data" / name)
    with pytest.raises(UserError, match=message) as error:
        open_wifi(folder)
    assert Path(name).name in str(error.value)
    assert not [*folder.glob("cache/*.npy")]


def test_the_oracle_ignores_confidence_and_gives_a_slot_to_one_person(monkeypatch):
    def standing(*xs):
        return np.array([[BODY + np.array([x, 0, 0]) for x in xs]] * 4)

    features = [np.zeros((4, 180, 60))]
    takes = [
        Recording("", "", features, standing(0, 0.3)),
        Recording("", "", features, standing(1)),
    ]
    slots = standing(0.2, 5, 0.9).swapaxes(0, 1)
    estimate = Estimate(np.stack([slots, slots]), np.array([[0, 1, 0]] * 2))
    monkeypatch.setattr(oracle, "predict_windows", lambda *_: [(slice(None), estimate)])
    model = SoundMHPE(ModelConfig(8, 1, 1, 3, 4, 4, heads=1, ffn_width=8), WIFI_LAYOUT)
    expected = ((100 + 900) / 2 + 100) / 2
    assert oracle_mpjpe(model, from_features(WIFI_LAYOUT, takes)) == pytest.approx(expected, 1e-5)


@pytest.mark.slow
def test_the_example_trains_and_the_commands_take_its_checkpoint(folder, capsys, monkeypatch):
    import train_wifi

    monkeypatch.chdir(folder)
    train_wifi.main([".", "--preset", "quick", "--steps", "2", "--device", "cpu"])
    assert "Oracle MPJPE" in capsys.readouterr().out
    trained = json.loads(Path("runs/wifi/metrics.json").read_text())
    assert (trained["test_groups"], trained["windows"]) == (["test"], 1)

    main(["evaluate", "runs/wifi/checkpoint.npz", ".", "--device", "cpu", "--json", "again.json"])
    again = json.loads(Path("again.json").read_text())
    assert (again["held_out"], again["oracle_mpjpe_mm"]) == (True, trained["oracle_mpjpe_mm"])
    main(["view", "runs/wifi/checkpoint.npz", ".", "--take", "S13_05_7", "--device", "cpu"])
    assert "from 0.00 s to 0.27 s" in capsys.readouterr().out


@pytest.mark.slow
def test_the_comparison_scores_three_models_on_the_same_frames(folder, monkeypatch):
    import train_wifi

    monkeypatch.chdir(folder)
    train_wifi.main([".", "--compare", "--preset", "quick", "--steps", "1", "--device", "cpu"])
    runs = [
        json.loads(Path(f"runs/wifi/{name}/metrics.json").read_text())
        for name in ("yan-1", "yan-4", "soundmhpe-4")
    ]
    assert [run["windows"] for run in runs] == [4, 1, 1]
    lines = Path("runs/wifi/tables/tables.md").read_text("utf-8").splitlines()
    for label, run in zip(("yan, T = 1", "yan, T = 4", "soundmhpe, T = 4"), runs, strict=True):
        (line,) = (line for line in lines if line.startswith(f"| {label} |"))
        assert all(f"| {run[name]:.1f} |" in line for name in ("mpjpe_mm", "oracle_mpjpe_mm"))
