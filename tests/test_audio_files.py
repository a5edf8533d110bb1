"""Sounds that libsndfile writes."""

import io
import struct

import numpy as np
import pytest
import soundfile

KINDS = ["WAV PCM_U8", "WAV PCM_16", "WAV PCM_24", "WAVEX FLOAT", "WAV ULAW", "FLAC PCM_16", "FLAC PCM_24"]
KINDS += ["MP3 MPEG_LAYER_III", "OGG VORBIS", "OGG OPUS", "RF64 PCM_32", "W64 DOUBLE", "WAV ALAW"]
KINDS += ["AIFF PCM_24", "AIFF FLOAT", "AU ULAW", "NIST PCM_16", "NIST ULAW"]
DECODE = 'audio.decode(io.read_file("sound"){})'


def encoded(kind, channels=2, endian="FILE"):
    sound = 0.3 * np.sin(np.arange(40_000)[:, None] ** 1.3 * [0.01, 0.004][:channels])
    file = io.BytesIO()
    soundfile.write(file, sound, 16_000, kind.split()[1], endian, kind.split()[0])
    return file.getvalue()


def decoded(tfp, data):
    tfp.put("sound", data)
    return np.array(tfp.values(DECODE.format(""))[0]["audio"])


def refusal(tfp, data):
    tfp.put("sound", data)
    return tfp.error(DECODE.format(""))


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_whole_and_in_part(tfp, kind, channels):
    tfp.put("sound", encoded(kind, channels))
    expected, rate = soundfile.read(io.BytesIO(encoded(kind, channels)), always_2d=True)
    [whole], [part] = (tfp.values(DECODE.format(options)) for options in ("", ", offset=1.1, duration=0.5"))
    assert whole["sample_rate"] == rate
    np.testing.assert_allclose(whole["audio"], expected, atol=1e-3 if "OPUS" in kind else 1e-4)
    assert part["audio"] == whole["audio"][17_600:25_600]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.002, 0.6, 0.95])
def test_a_cut_file_is_a_bad_record(tfp, kind, share):
    data = encoded(kind)
    tfp.put("cut.snd", data[: int(len(data) * share)])
    tfp.put("whole.snd", data)
    lengths = 'list_files("*.snd") |> map(path => len(audio.decode(io.read_file(path)).audio))'
    assert "cut.snd" in tfp.error(lengths)
    assert tfp.values(lengths + " |> ignore_errors") == [40_000]


@pytest.mark.parametrize("kind", ["WAV PCM_24", "WAV FLOAT", "NIST PCM_16"])
def test_big_endian(tfp, kind):
    np.testing.assert_array_equal(decoded(tfp, encoded(kind, endian="BIG")), decoded(tfp, encoded(kind)))


@pytest.mark.parametrize("kind", ["WAV GSM610", "WAV MS_ADPCM", "WAV IMA_ADPCM"])
def test_telephone_codecs(tfp, kind):
    expected, _ = soundfile.read(io.BytesIO(encoded(kind, 1)), always_2d=True)
    np.testing.assert_allclose(decoded(tfp, encoded(kind, 1))[:40_000], expected[:40_000], atol=5e-3)


@pytest.mark.parametrize("kind", ["FLAC PCM_16", "OGG VORBIS", "OGG OPUS", "MP3 MPEG_LAYER_III"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_hole_is_seen(tfp, kind, share):
    data = encoded(kind)
    at = int(len(data) * share)
    assert "corrupt" in refusal(tfp, data[:at] + data[at + 50 :])
    if not kind.startswith("MP3"):
        assert "corrupt" in refusal(tfp, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize("kind", ["OGG VORBIS", "OGG OPUS"])
def test_any_lost_page_is_seen(tfp, kind):
    pages = [b"OggS" + page for page in encoded(kind).split(b"OggS")[1:]]
    assert len(pages) > 3
    for lost in range(len(pages)):
        assert "corrupt" in refusal(tfp, b"".join(pages[:lost] + pages[lost + 1 :]))
        assert "corrupt" in refusal(tfp, b"".join(pages + pages[:lost] + pages[lost + 1 :]))


def test_a_flac_without_its_last_frame(tfp):
    data = encoded("FLAC PCM_16")
    first = data.index(b"\xff\xf8", 42)
    last = data.rindex(b"\xff\xf8", first)
    assert "of its 40000 samples" in refusal(tfp, data[:last])


ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
ID3V2 = b"ID3\4\0\0\0\0\0\x20" + b"\xff\xfb\x90\0" * 8
APE_ITEM = struct.pack("<II", 2, 0) + b"Title\0hi"
APE = APE_ITEM + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(APE_ITEM) + 32, 1, 0)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "PCM_24" not in kind])
def test_joined_files(tfp, kind):
    one = decoded(tfp, encoded(kind, 1))
    np.testing.assert_array_equal(decoded(tfp, encoded(kind, 1) * 2), np.concatenate([one, one]))
    assert "unlike parts" in refusal(tfp, encoded(kind, 1) + encoded(kind, 2))


@pytest.mark.parametrize("kind", ["MP3 MPEG_LAYER_III", "FLAC PCM_16"])
def test_tags_around_joined_files(tfp, kind):
    assert len(decoded(tfp, (ID3V2 + encoded(kind, 1) + APE + ID3V1) * 3)) == 120_000


def test_a_joined_file_that_lost_its_header(tfp):
    data = encoded("FLAC PCM_16")
    assert "corrupt" in refusal(tfp, data + data[4:])


def test_a_stretch_far_into_joined_flacs(tfp):
    noise = np.random.default_rng(0).integers(-30_000, 30_000, (2, 400_000), np.int16)
    files = [io.BytesIO(), io.BytesIO()]
    for file, samples in zip(files, noise, strict=True):
        soundfile.write(file, samples, 16_000, format="FLAC")
    tfp.put("sound", b"".join(file.getvalue() for file in files))
    for start in (300_000, 399_920, 700_000):
        [part] = tfp.values(DECODE.format(f", offset={start / 16_000}, duration=0.01"))
        np.testing.assert_allclose(np.ravel(part["audio"]), noise.ravel()[start : start + 160] / 32_768, atol=1e-6)


def test_an_absurd_length_is_refused(tfp):
    data = bytearray(encoded("FLAC PCM_16"))
    data[21] |= 0x0F
    assert "over the limit" in refusal(tfp, data)


def wav_with_sizes(whole, samples):
    data = bytearray(encoded("WAV PCM_16"))
    struct.pack_into("<I", data, 4, whole)
    struct.pack_into("<I", data, data.index(b"data") + 4, samples)
    return data


@pytest.mark.parametrize("size", [0, 0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_from_a_pipe(tfp, size):
    assert len(decoded(tfp, wav_with_sizes(min(size + 36, 0xFFFFFFFF), size))) == 40_000


def test_a_wav_whose_sizes_are_stale(tfp):
    assert "-ignore_length" in refusal(tfp, wav_with_sizes(4036, 4000))


def test_chunks_after_the_samples_are_no_sound(tfp):
    assert len(decoded(tfp, encoded("WAV PCM_16") + b"note" + struct.pack("<I", 200) + b"x" * 200)) == 40_000


def test_other_codecs_are_named(tfp):
    assert "cannot decode AMR" in refusal(tfp, b"#!AMR\n" + bytes(100))


def test_class_folders_hold_any_sound(tfp):
    tfp.put("set/yes/a.opus", encoded("OGG OPUS"))
    tfp.put("set/no/a.sph", encoded("NIST ULAW"))
    code = 'read_class_folders("set", list_classes("set")) |> map(r => len(audio.decode(io.read_file(r.path)).audio))'
    assert tfp.values(code) == [40_000, 40_000]
