import struct
import tracemalloc

import numpy as np
import pytest
import soundfile

from soundmhpe.refimpl.errors import UserError
from soundmhpe.refimpl.formats.audio import open_audio

SAMPLES = np.arange(40, dtype="<i2").reshape(10, 4) * 100
PCM = struct.pack("<HHIIHH", 1, 4, 48_000, 384_000, 8, 16)
AMB = b"\xfe\xff" + PCM[2:] + struct.pack("<HHIIHH", 22, 16, 0, 1, 0x0721, 0x11D3)
AMB += bytes.fromhex("8644c8c1ca000000")


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def bext(description="", history=""):
    return chunk(b"bext", description.encode().ljust(602, b"\0") + history.encode() + b"\xff")


def by_hand(path, before=b"", after=b"", fmt=PCM):
    body = before + chunk(b"fmt ", fmt) + chunk(b"data", SAMPLES.tobytes()) + after
    path.write_bytes(chunk(b"RIFF", b"WAVE" + body))
    return path


def opened(path, **settings):
    return open_audio([path], **{"sample_rate": 48_000} | settings)


def tracks(names):
    return bext("".join(f"zTRK{n}={name}\r\n" for n, name in enumerate(names, 1)))


IXML = chunk(b"iXML", "".join(f"<TRACK><NAME>{n}</NAME></TRACK>" for n in "WXYZ").encode())


@pytest.mark.parametrize(
    ("parts", "stated", "is_fuma"),
    [
        ({}, "ambix", False),
        ({}, "fuma", True),
        ({"before": tracks("WYZX")}, None, False),
        ({"before": tracks("WXYZ")}, None, True),
        ({"before": tracks("WXYZ")}, "ambix", False),
        ({"before": bext(history="T=H3-VR; Rec Mode=AmbiX;")}, None, False),
        ({"before": bext(history="T=H3-VR; Rec Mode=FuMa;")}, None, True),
        ({"before": chunk(b"JUNK", b"odd"), "after": IXML}, None, True),
        ({"fmt": AMB}, None, True),
    ],
)
def test_channels_come_as_ambix(tmp_path, parts, stated, is_fuma):
    wav = opened(by_hand(tmp_path / "a.wav", **parts), ambisonics=stated)
    w, b, c, d = SAMPLES[2:7].T / 32768
    expected = [w * np.sqrt(2), c, d, b] if is_fuma else [w, b, c, d]
    assert wav.samples == 10
    np.testing.assert_allclose(wav.read(2, 5), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "notes", [tracks(["FLU", "FRD", "BLD", "BRU"]), bext(history="Rec Mode=Ambisonics A;")]
)
def test_a_format_is_refused(tmp_path, notes):
    with pytest.raises(UserError, match=r"a\.wav is raw A-format"):
        opened(by_hand(tmp_path / "a.wav", notes))


@pytest.mark.parametrize(
    "parts", [{}, {"before": tracks("ABCD")}, {"before": tracks("WYZX"), "fmt": AMB}]
)
def test_an_unknown_order_is_refused_with_what_to_write(tmp_path, parts):
    with pytest.raises(UserError, match=r'a\.wav does not say .* ambisonics = "ambix".*--ambis'):
        opened(by_hand(tmp_path / "a.wav", **parts))


def test_a_data_sets_default_yields_to_metadata(tmp_path):
    path = tmp_path / "a.wav"
    assert opened(by_hand(path), unlabelled="fuma").ambisonics == "fuma"
    assert opened(by_hand(path, tracks("WXYZ")), unlabelled="ambix").ambisonics == "fuma"
    with pytest.raises(UserError, match="A-format"):
        opened(by_hand(path, tracks(["FLU"])), unlabelled="ambix")


@pytest.mark.parametrize(
    ("kind", "depth"),
    [("WAV", depth) for depth in ("PCM_U8", "PCM_16", "PCM_32", "FLOAT", "DOUBLE")]
    + [("WAVEX", "PCM_24"), ("RF64", "PCM_24"), ("FLAC", "PCM_16"), ("FLAC", "PCM_24")]
    + [("W64", "PCM_24"), ("CAF", "FLOAT"), ("AIFF", "PCM_24")],
)
def test_split_files_of_any_kind_are_joined(tmp_path, kind, depth):
    samples = np.random.default_rng(0).integers(-128, 128, (9000, 4)) / 128
    paths = [tmp_path / name for name in "abc"]
    for path, part in zip(paths, np.split(samples, [4999, 5000]), strict=True):
        soundfile.write(path, part, 48_000, depth, format=kind)
    blocks = list(open_audio(paths, sample_rate=48_000, ambisonics="ambix").blocks(4000))
    assert [block.shape for block in blocks] == [(4, 4000), (4, 4000), (4, 1000)]
    np.testing.assert_array_equal(np.hstack(blocks), samples.T.astype(np.float32), strict=True)


def test_parts_must_be_alike(tmp_path):
    paths = [by_hand(tmp_path / f"{order}.wav", tracks(order)) for order in ("WXYZ", "WYZX")]
    with pytest.raises(UserError, match="not parts of one take"):
        open_audio(paths, sample_rate=48_000)


def tones(hertz, rate, samples):
    return 0.5 * np.sin(2 * np.pi * np.outer(hertz, np.arange(samples) / rate) + 1)


@pytest.mark.parametrize("rate", [44_100, 88_200, 96_000, 47_952])
def test_resampling_keeps_level_and_phase_almost_to_nyquist(tmp_path, rate):
    hertz = np.array([0.002, 0.3, 0.95, 0.996]) * min(rate, 48_000) / 2
    recorded = tones(hertz, rate, 3 * rate)
    if rate > 50_000:
        recorded += tones([24_010, 25_000, 30_000, 40_000], rate, 3 * rate)  # must not fold back
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    for path, part in zip(paths, np.split(recorded.T, [70_001]), strict=True):
        soundfile.write(path, part, rate, "FLOAT")
    audio = open_audio(paths, sample_rate=48_000, ambisonics="ambix")
    whole, expected = np.hstack(list(audio.blocks(2400))), tones(hertz, 48_000, 144_000)
    assert (audio.samples, whole.shape, whole.dtype) == (144_000, (4, 144_000), np.float32)
    assert np.abs(whole - expected)[:, 4800:-4800].max() < 1e-3
    assert np.abs(audio.read(5003, 130_000) - expected[:, 5003:135_003]).max() < 1e-3


def test_streaming_holds_little(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros((4_000_000, 4), np.int16), 96_000)
    audio = opened(tmp_path / "a.wav", ambisonics="fuma")
    tracemalloc.start()
    assert sum(block.shape[1] for block in audio.blocks(19_200)) == 2_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # whole, it is 64 MB


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "FLAC", "W64", "CAF", "AIFF"])
def test_a_file_cut_anywhere_is_refused_on_opening(tmp_path, kind):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, (9000, 4)), 48_000, format=kind)
    whole = path.read_bytes()
    for length in [*range(130), *range(130, len(whole), 997), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"a\.wav"):
            opened(path, ambisonics="ambix")


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        (40, 8000, "damaged"),
        (40, 2**30, "truncated"),
        (24, 1, "no recorder's rate"),
        (24, 2**31 - 1, "no recorder's rate"),
        (20, 2 << 16 | 1, "must have 4 channels, but has 2"),
    ],
)
def test_a_header_that_lies(tmp_path, at, value, message):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, (9000, 4)), 48_000)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, at, value)
    path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        opened(path, ambisonics="ambix")


@pytest.mark.parametrize(
    ("whole", "data"),
    [(2**32 - 1, 2**32 - 1), (0x7FFFF020, 0x7FFFEFFC), (36, 0), (0, 0), (12_036, 12_000)],
    ids=["ffmpeg", "sox", "flat battery", "zeros", "last updated earlier"],
)
def test_an_unfinished_wav_file_is_read_to_its_end(tmp_path, caplog, whole, data):
    path, samples = tmp_path / "a.wav", np.random.default_rng(0).integers(-99, 99, (9000, 4)) / 128
    soundfile.write(path, samples, 48_000, "PCM_24")
    content = bytearray(path.read_bytes() + b"half")  # of a further sample
    struct.pack_into("<I", content, 4, whole)
    struct.pack_into("<I", content, 40, data)
    path.write_bytes(content)
    audio = opened(path, ambisonics="ambix")
    assert (audio.samples, "not finished" in caplog.text) == (9000, True)
    np.testing.assert_array_equal(audio.read(5, 8995), samples[5:].T)


def test_a_flac_stream_is_read_to_its_end(tmp_path, caplog):
    path, samples = (
        tmp_path / "a.flac",
        np.random.default_rng(0).integers(-99, 99, (70_000, 4)) / 128,
    )
    soundfile.write(path, samples, 48_000)
    content = bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # the number of samples and their checksum
    path.write_bytes(content)
    blocks = opened(path, ambisonics="ambix").blocks(9000)
    np.testing.assert_array_equal(np.hstack(list(blocks)), samples.T)
    assert "not finished" in caplog.text


def test_a_long_tag_at_the_end_is_not_taken_for_sound(tmp_path):
    path = by_hand(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + b"ID3\x03" + b"cover" * 2000)
    assert opened(path, ambisonics="ambix").samples == 10


def test_four_mono_files(tmp_path):
    paths = [tmp_path / f"{name}.wav" for name in "WXYZ"]
    for path, channel in zip(paths, SAMPLES.T, strict=True):
        soundfile.write(path, channel, 48_000)
    settings = {"sample_rate": 48_000, "ambisonics": "fuma", "one_per_channel": True}
    audio, joined = (
        open_audio(paths, **settings),
        opened(by_hand(tmp_path / "a.wav"), ambisonics="fuma"),
    )
    assert audio.samples == 10 and np.array_equal(audio.read(2, 8), joined.read(2, 8))
    soundfile.write(paths[2], SAMPLES[:9, 0], 48_000)
    for wrong in (paths, paths[:2]):
        with pytest.raises(UserError, match="4 mono files of one length"):
            open_audio(wrong, **settings)


def test_real_files(real_data):
    export, mono = real_data / "wav/nuendo_1OA.wav", real_data / "wav/zoom_f8_mono_bext_ixml.WAV"
    with pytest.raises(UserError, match="does not say in which order"):
        opened(export)
    assert opened(export, ambisonics="ambix").read(0, 48_000).shape == (4, 48_000)
    with pytest.raises(UserError, match="must have 4 channels, but has 1"):
        opened(mono)
    assert opened(mono, channels=1).samples == 528_000
