"""Lab files, and rooms that are measured."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, fftconvolve, resample_poly, sosfiltfilt
from scipy.spatial.transform import Rotation

from soundmhpe.refimpl import Lab, UserError, open_lab, plan_takes, render_take
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.features.probe import sweep
from soundmhpe.refimpl.simulate.sound import acoustics_of, impulse_response

RATE = 48_000
ONE_SPEAKER = Lab(speaker_spacing=0, distance=3, rt60=0.6)


def lab_file(folder, text, encoding="utf-8"):
    (folder / "lab.toml").write_bytes(text.encode(encoding))
    return open_lab(folder / "lab.toml")


def band(x):
    """Higher up it would show that a measured peak, not the speaker's input, is at the distance."""
    return sosfiltfilt(butter(4, [400, 6000], "bandpass", fs=RATE, output="sos"), x)


def likeness(a, b):
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def true_response():
    rest = acoustics_of(ONE_SPEAKER).room.rest
    response = np.hstack([impulse_response(ONE_SPEAKER)[:, :4096], rest[:, 4096:]])
    return np.pad(response, ((0, 0), (0, RATE)))


def as_a_lab_would_store(sound):
    """From a microphone that is turned and whose W is too loud, late, in FuMa's order, noisy."""
    turn = Rotation.from_euler("yz", [20, 110], degrees=True).as_matrix()
    sound = np.pad(np.vstack([2 * sound[:1], turn @ sound[[3, 1, 2]]]), ((0, 0), (7001, 0)))
    sound *= 0.3 / np.abs(sound).max()
    return sound + np.random.default_rng(0).normal(0, 2e-5, sound.shape)


def test_what_a_file_leaves_out_has_the_default(tmp_path):
    assert lab_file(tmp_path, "format = 1") == Lab() == open_lab("default")
    text = "# My lab\r\nformat = 1\r\n\r\nsize = [6, 4, 2.5]\r\nrt60 = 1\r\n"
    assert lab_file(tmp_path, text, "utf-8-sig") == Lab(size=(6, 4, 2.5), rt60=1)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("rt_60 = 0.5", "rt_60"),
        ("[room]", "room"),
        ("rt60 = -1", "rt60"),
        ("rt60 = nan", "rt60"),
        ("rt60 = 0,5", "line 2"),
        ('rt60 = "0.5"', "rt60"),
        ("size = [6, 4]", "size"),
        ("size = [600, 400, 250]", "size"),
        ("size = [6, 2.2, 3]", "size"),
        ("distance = 11", "distance"),
        ("height = 2.95", "height"),
        ('response = "a.wav"\nrt60 = 1', "rt60"),
        ("partitions = true\ndistance = 5", "distance"),
        ("snr = [35, 20]", "snr"),
        ('ambisonics = "ambix"', "ambisonics"),
        ('response = "a.wav"\nambisonics = "n3d"', "ambisonics"),
        ('response = "a.wav"\nrecording = "b.wav"', "not both"),
    ],
)
def test_an_unknown_key_or_an_impossible_value_is_named(tmp_path, line, named):
    with pytest.raises(UserError, match=f"lab.toml.*{named}"):
        lab_file(tmp_path, f"format = 1\n{line}")


@pytest.mark.parametrize("text", ["", "format = 2"])
def test_a_file_must_be_of_this_format(tmp_path, text):
    with pytest.raises(UserError, match="format = 1"):
        lab_file(tmp_path, text)


@pytest.mark.parametrize(
    "lab",
    [
        Lab(size=(2.6, 3, 2), rt60=3, distance=1),
        Lab(size=(60, 60, 20), rt60=0.1, distance=12, speaker_spacing=3, directivity=(15,) * 4),
    ],
)
def test_labs_at_the_limits_give_sound(lab):
    plan = plan_takes(minutes=0.01, placement="free", take_seconds=0.2, lab=lab)[0]
    assert 0.01 < render_take(plan)[0][0].std() < 0.2


@pytest.mark.parametrize("rate", [48_000, 44_100])
def test_a_response_is_turned_delayed_and_balanced(tmp_path, rate):
    stored = resample_poly(as_a_lab_would_store(true_response()), rate, RATE, axis=1)
    soundfile.write(tmp_path / "room.wav", stored.T, rate, "FLOAT")
    lab = lab_file(tmp_path, 'format = 1\nresponse = "room.wav"\nambisonics = "FuMa"\ndistance = 3')
    found, true = (band(impulse_response(x)) for x in (lab, ONE_SPEAKER))
    assert np.abs(found[0]).argmax() == pytest.approx(3 / 343 * RATE, abs=1)
    assert np.linalg.norm(found, axis=1) == pytest.approx(np.linalg.norm(true, axis=1), rel=0.15)
    assert min(map(likeness, found, true)) > 0.9
    power, expected = (acoustics_of(x).room.power[4, [3000, 12_000]] for x in (lab, ONE_SPEAKER))
    assert power == pytest.approx(expected, rel=0.3)
    assert acoustics_of(lab).room.rest.shape[1] < 0.7 * RATE  # its noise is cut off


@pytest.mark.parametrize(("seconds", "noise"), [(1.5, 0), (1.5, 2e-3), (0.2, 0)])
def test_the_decay_is_found_above_a_noise_floor_and_in_a_short_file(tmp_path, seconds, noise):
    rng, time = np.random.default_rng(0), np.arange(round(seconds * RATE)) / RATE
    tail, floor = rng.normal(size=(2, 4, len(time))) * np.sqrt([[1], [1 / 3], [1 / 3], [1 / 3]])
    response = 0.02 * tail * 10 ** (-3 * time / 0.5) * (time > 0.005) + noise * floor
    response[:, 100] += [1, 0, 0, -1]
    soundfile.write(tmp_path / "room.wav", response.T, RATE, "FLOAT")
    power = acoustics_of(Lab(response=tmp_path / "room.wav", ambisonics="ambix")).room.power[5]
    assert 10 * np.log10(power[2400] / power[12_000]) == pytest.approx(60 * 0.2 / 0.5, abs=4)


def test_a_lab_built_in_python_is_checked_too():
    assert Lab(size=np.array([6, 4, 3]), seed=np.int64(2)) == Lab(size=(6, 4, 3), seed=2)
    with pytest.raises(UserError, match="snr"):
        Lab(snr=30)


def test_a_recording_of_the_probe_gives_the_room_that_it_was_made_in(tmp_path):
    played = np.pad(resample_poly(np.tile(sweep(), 60), 20_001, 20_000), RATE)  # by a slow player
    stored = as_a_lab_would_store(fftconvolve(played[None], true_response())[:, : len(played)])
    soundfile.write(tmp_path / "room.wav", stored.T, RATE, "PCM_24")
    lab = Lab(recording=str(tmp_path / "room.wav"), ambisonics="fuma", distance=3)
    found, true = (
        band(impulse_response(x).reshape(4, -1, 4096).sum(1)) for x in (lab, ONE_SPEAKER)
    )
    assert min(map(likeness, found, true)) > 0.85
    power, expected = (acoustics_of(x).room.power[4, [3000, 9000]] for x in (lab, ONE_SPEAKER))
    assert np.abs(10 * np.log10(power / expected)).max() < 4
    with pytest.raises(UserError, match="call it `recording`"):
        acoustics_of(replace(lab, recording=None, response=lab.recording))


@pytest.mark.parametrize(
    ("key", "spoil", "cause"),
    [
        ("response", lambda x: 0 * x, "silent"),
        ("response", lambda x: x[:, :2000], "ends within"),
        ("response", lambda x: x * [[1], [1], [0], [1]], "channel Z"),
        ("response", lambda x: x[:2], "4 channels"),
        ("recording", lambda x: x, "no probe"),
        ("recording", lambda x: x[:, :2000], "no probe"),
    ],
)
def test_a_file_that_is_no_room_is_refused_with_its_cause(tmp_path, key, spoil, cause):
    soundfile.write(tmp_path / "room.wav", spoil(true_response()).T, RATE, "FLOAT")
    with pytest.raises(UserError, match=f"room.wav.*{cause}"):
        acoustics_of(Lab(**{key: str(tmp_path / "room.wav")}, ambisonics="ambix"))


@pytest.mark.parametrize("name", ["single_slope.wav", "double_slope.wav"])
def test_real_responses_come_to_face_the_speaker(real_data, name):
    lab = Lab(response=str(real_data / "rooms" / name), ambisonics="ambix")
    trusted = butter(2, [300, 4000], "bandpass", fs=RATE, output="sos")
    direct = sosfiltfilt(trusted, impulse_response(lab))[:, 256:304]
    towards = direct[[3, 1, 2]] @ direct[0]
    assert towards / np.linalg.norm(towards) == pytest.approx([-1, 0, 0], abs=0.05)
    with pytest.raises(UserError, match="in the lab file"):
        acoustics_of(replace(lab, ambisonics=None))


def test_a_run_keeps_its_lab_and_its_device(tmp_path, capsys):
    lab_file(tmp_path, "format = 1\nrt60 = 0.3")
    train = ["train", "--out", str(tmp_path / "run")]
    begin = ["--minutes", "0.06", "--steps", "1", "--device", "reference", "--precision", "float64"]
    assert main([*train, *begin, "--lab", str(tmp_path / "lab.toml")]) == 0
    (tmp_path / "lab.toml").unlink()
    assert main([*train, "--resume"]) == 0
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["dtype"] == "float64"
    with pytest.raises(SystemExit):
        main([*train, "--resume", "--lab", "default"])
    assert "rt60 is 0.3" in capsys.readouterr().err

    stored = json.loads((tmp_path / "run" / "run.json").read_text())
    del stored["options"]["lab"], stored["device"], stored["precision"]
    (tmp_path / "run" / "run.json").write_text(json.dumps(stored | {"version": 2}))
    with pytest.raises(SystemExit):
        main([*train, "--resume"])
    assert f"--init {tmp_path / 'run' / 'checkpoint.npz'}" in capsys.readouterr().err
