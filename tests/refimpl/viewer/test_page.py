"""The page in a real browser, judged by its pixels and its text."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from PIL import Image

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import main
from soundmhpe.refimpl.tracking.tracks import Tracks
from soundmhpe.refimpl.views.viewer.excerpt import Excerpt
from soundmhpe.refimpl.views.viewer.page import render_page
from soundmhpe.refimpl.views.viewer.scene import Scene

pytestmark = pytest.mark.slow

MARKUP = '</script><!--<img src=x onerror="console.error(1)"> $data & é'
GREY, ORANGE, BRIGHT = (0xB4, 0xBA, 0xC2), (0xD1, 0x44, 0x0C), (251, 249, 188)


@pytest.fixture
def page(browser, tmp_path):
    """Frames 100 to 199. A pole walks 2 m along y; its prediction is 0.3 m too high."""
    skeleton = refimpl.Skeleton(("foot", MARKUP), (("foot", MARKUP),), ("foot",), MARKUP, "foot")
    layout = refimpl.Layout(skeleton, 20, 1, (refimpl.Scale(1, 4),))
    steps, truth, signal = np.arange(100), np.zeros((100, 1, 2, 3)), np.zeros((100, 1, 4))
    truth[:, 0, :, 1], truth[:, 0, 1, 2], signal[70:80, 0, 3] = 5 + steps[:, None] / 50, 1.5, 1
    poses, ones = truth[:, 0] + [0, 0, 0.3], np.ones(100, int)
    tracks = Tracks(steps, 100 + steps, ones, 0.9 * ones, poses).where(steps != 5)
    truth[4] = np.nan
    data = refimpl.from_features(layout, [refimpl.Recording(MARKUP, "", [signal], truth)])
    excerpt = Excerpt(replace(data, simulated=True), 100, range(100, 200), 300, MARKUP)
    errors = np.column_stack([300 + steps, steps]).astype(float)
    errors[4] = np.nan
    scene = Scene(excerpt, tracks, 16, truth, errors, signal[:, 0])
    (tmp_path / "page.html").write_text(render_page(scene), "utf-8")
    browser.get((tmp_path / "page.html").as_uri())
    return browser


def find(page, name):
    return page.find_element("id", name)


def text(page, *names):
    return [find(page, name).text for name in names]


def mouse(page):
    from selenium.webdriver import ActionChains

    return ActionChains(page, duration=0)


def places(page, colour, canvas="stage"):
    """The (x, y) of a canvas's pixels of one colour, from its centre."""
    address = page.execute_script("return arguments[0].toDataURL()", find(page, canvas))
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))), int)
    near = np.abs(pixels - [*colour, 255]).max(-1) <= 3
    return (np.argwhere(near) - np.array(near.shape) / 2)[:, ::-1]


def scrub(page, frame):
    from selenium.webdriver import Keys

    find(page, "scrubber").send_keys(Keys.END if frame == -1 else Keys.HOME + Keys.RIGHT * frame)


def test_scrubbing_moves_the_skeletons_and_the_readings(page):
    assert places(page, GREY)[:, 0].max() < -100
    scrub(page, -1)
    assert text(page, "time", "absolute", "relative") == ["9.975 s, frame 199", "399 mm", "99 mm"]
    truth, predicted = places(page, GREY), places(page, ORANGE)
    assert truth[:, 0].min() > 100
    assert truth[:, 1].max() - predicted[:, 1].max() == pytest.approx(np.ptp(truth[:, 1]) / 5, 0.3)
    scrub(page, 4)
    assert text(page, "status", "absolute") == ["1 predicted; 0 true", "–"]
    assert not len(places(page, GREY))
    scrub(page, 5)
    assert not len(places(page, ORANGE))
    find(page, "show-truth").click()
    assert not len(places(page, GREY))


def test_dragging_turns_the_room_and_reset_turns_it_back(page):
    before, stage = places(page, GREY), find(page, "stage")
    for _ in range(2):
        mouse(page).drag_and_drop_by_offset(stage, 235, 0).perform()
    assert places(page, GREY)[:, 0].min() > 100  # half a turn
    mouse(page).drag_and_drop_by_offset(stage, 0, 200).perform()
    assert np.ptp(places(page, GREY)[:, 1]) < np.ptp(before[:, 1]) / 3  # from above
    find(page, "reset").click()
    assert np.array_equal(places(page, GREY), before)


def test_a_click_on_the_spectrogram_goes_to_that_moment(page):
    x, y = places(page, BRIGHT, "signal").mean(0)
    assert y < 0  # the highest band
    mouse(page).move_to_element_with_offset(find(page, "signal"), x, y).click().perform()
    assert text(page, "relative")[0] in ("74 mm", "75 mm")
    rising = places(page, (0x1D, 0x4E, 0xD8), "errors")
    assert np.corrcoef(rising.T)[0, 1] < -0.99


def test_playing(page):
    from selenium.webdriver.support.wait import WebDriverWait

    find(page, "play").click()
    WebDriverWait(page, 20, 0.05).until(lambda _: "frame 100" not in text(page, "time")[0])
    assert text(page, "play") == ["Pause"]


def test_names_stay_text_and_simulation_is_labelled(page):
    assert text(page, "title", "simulated") == [MARKUP, "Simulated audio"]
    assert text(page, "about") == [f"5.00 s to 10.00 s of 15.00 s. Truth: {MARKUP}."]
    find(page, "show-predicted").click()
    x, y = places(page, GREY)[0]  # the top of the head
    mouse(page).move_to_element_with_offset(find(page, "stage"), x, y + 8).perform()
    assert text(page, "joint") == [f"True: {MARKUP} at 0.00, 5.00, 1.50 m"]
    assert not page.find_elements("tag name", "img")


@pytest.mark.parametrize(("threshold", "people"), [("0", 2), ("1", 0)])
def test_the_command_on_audio_alone(browser, tmp_path, monkeypatch, threshold, people):
    monkeypatch.chdir(tmp_path)
    config = refimpl.ModelConfig(16, 1, 1, slots=2, heads=2, ffn_width=16)
    refimpl.save_checkpoint("model.npz", refimpl.SoundMHPE(config))
    soundfile.write("a take.wav", np.random.default_rng(0).normal(0, 0.1, (96_000, 4)), 48_000)
    options = [
        "--ambisonics",
        "ambix",
        "--device",
        "reference",
        "--threshold",
        threshold,
        "--any-sound",
    ]
    main(["view", "model.npz", "a take.wav", *options])
    assert not re.search("https?:|url[(]|src=", (tmp_path / "a-take.html").read_text("utf-8"))
    browser.get((tmp_path / "a-take.html").as_uri())
    assert text(browser, "status", "time") == [f"{people} predicted", "0.825 s, frame 16"]
    assert not any(find(browser, name).is_displayed() for name in ("errors", "simulated"))
    scrub(browser, 15)
    assert text(browser, "status") == ["No prediction in the first 0.80 s"]
