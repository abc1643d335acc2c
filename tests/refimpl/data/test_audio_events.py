import sys

import lab
import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, resample

from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.data.audio_events import find_events
from soundmhpe.refimpl.formats.audio import open_audio
from soundmhpe.refimpl.simulate.loudspeaker import pulse_spectrum
from soundmhpe.refimpl.simulate.sound import impulse_response

SWEEPING = 71 * 4096 / 48_000  # six seconds, in whole periods


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    path = tmp_path_factory.mktemp("probe") / "probe.wav"
    assert main(["probe", str(path), "--minutes", "0.1"]) == 0
    samples, rate = soundfile.read(path)
    assert rate == 48_000
    return samples


@pytest.fixture(scope="module")
def in_the_room(played):
    """From a player that is 200 ppm slow."""
    slow = resample(played, round(len(played) * 1.0002))
    sound = fftconvolve(slow, impulse_response()[0])[: len(slow)]
    return 0.4 * sound / np.abs(sound).max()


def hear(tmp_path, sound, noise=1e-3):
    sound = sound + np.random.default_rng(0).normal(0, noise, len(sound))
    soundfile.write(tmp_path / "a.wav", sound, 48_000)
    return find_events(open_audio([tmp_path / "a.wav"], sample_rate=48_000, channels=1))


def test_the_probe_is_the_pulse_that_the_simulator_plays(played):
    periods = played[96_000:-96_000].reshape(71, 4096)
    assert (periods == periods[0]).all()
    assert np.abs(played).max() == pytest.approx(0.501, abs=1e-3)
    spectrum = np.fft.rfft(periods[0])
    assert np.abs(spectrum / spectrum[0] - pulse_spectrum())[200:1870].max() < 0.04
    assert np.ptp(np.abs(spectrum / spectrum[0])) < 1e-4


@pytest.mark.parametrize(
    "arguments", [["mine.wav"], ["a.mp3"], ["no/a.wav"], ["--minutes", "nan"], ["--level", "3"]]
)
def test_a_probe_that_cannot_be_written(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.wav").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(["probe", *arguments])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, which even root may not write")
def test_a_folder_that_may_not_be_written(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["probe", "/proc/probe.wav", "--minutes", "0.01"])
    assert "cannot write /proc/probe.wav" in capsys.readouterr().err


@pytest.mark.parametrize("noise", [0, 0.01])
def test_marks_and_claps_under_the_sweep(tmp_path, in_the_room, noise):
    sound, rng, claps = np.pad(in_the_room, 48_000), np.random.default_rng(0), [4.5, 4.93, 7.777]
    for at in claps:
        lab.add(sound[None], lab.clap_sound(rng, peak=0.5)[:1], at)
    lab.add(sound[None], lab.clap_sound(rng, peak=0.1)[:1], claps[-1] - 0.07)  # a rustle
    heard = hear(tmp_path, sound, noise)
    assert heard.claps == pytest.approx(claps, abs=0.002)
    assert (heard.start, heard.stop) == pytest.approx((3.5, 3 + SWEEPING), abs=0.02)


def test_a_false_start_and_an_early_stop(tmp_path, in_the_room):
    heard = hear(tmp_path, np.concatenate([in_the_room[:144_000], in_the_room[:336_000]]))
    assert (heard.start, heard.stop) == (pytest.approx(5.5, abs=0.02), None)


@pytest.mark.parametrize(("samples", "noise"), [(240_000, 0.1), (240_000, 0), (5, 0.1), (1, 0)])
def test_nothing_is_heard_in_noise_or_silence(tmp_path, samples, noise):
    heard = hear(tmp_path, np.zeros(samples), noise)
    assert (len(heard.claps), heard.start, heard.stop) == (0, None, None)
