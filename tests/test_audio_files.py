"""Sounds that libsndfile writes."""

import io
import struct

import numpy as np
import pytest
import soundfile

KINDS = ["WAV PCM_U8", "WAV PCM_16", "WAV PCM_24", "WAVEX FLOAT", "WAV ULAW", "FLAC PCM_16", "FLAC PCM_24"]
KINDS += ["MP3 MPEG_LAYER_III", "OGG VORBIS"]
DECODE = 'audio.decode(io.read_file("sound"){})'


def encoded(kind, channels=2):
    sound = 0.3 * np.sin(np.arange(40_000)[:, None] ** 1.3 * [0.01, 0.004][:channels])
    file = io.BytesIO()
    soundfile.write(file, sound, 16_000, kind.split()[1], format=kind.split()[0])
    return file.getvalue()


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_whole_and_in_part(tfp, kind, channels):
    tfp.put("sound", encoded(kind, channels))
    expected, rate = soundfile.read(io.BytesIO(encoded(kind, channels)), always_2d=True)
    [whole], [part] = (tfp.values(DECODE.format(options)) for options in ("", ", offset=1.1, duration=0.5"))
    assert whole["sample_rate"] == rate
    np.testing.assert_allclose(whole["audio"], expected, atol=1e-4)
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


@pytest.mark.parametrize("kind", ["FLAC PCM_16", "OGG VORBIS"])
def test_a_hole_is_seen(tfp, kind):
    data = encoded(kind)
    middle = len(data) * 2 // 3
    tfp.put("sound", data[:middle] + bytes(50) + data[middle + 50 :])
    assert "corrupt" in tfp.error(DECODE.format(""))


def test_an_absurd_length_is_refused(tfp):
    data = bytearray(encoded("FLAC PCM_16"))
    data[21] |= 0x0F
    tfp.put("sound", data)
    assert "over the limit" in tfp.error(DECODE.format(""))


def test_a_wav_from_a_pipe(tfp):
    data = bytearray(encoded("WAV PCM_16"))
    for size in (4, data.index(b"data") + 4):
        struct.pack_into("<I", data, size, 2**32 - 1)
    tfp.put("sound", data)
    assert tfp.values(f"len({DECODE.format('')}.audio)") == [40_000]
