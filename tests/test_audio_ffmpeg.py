"""Sounds that FFmpeg writes, or can read."""

import io
import random
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")

RATE = 16_000
DECODE = 'audio.decode(io.read_file("sound"))'
VIDEO = "-f lavfi -i testsrc=duration=1:size=32x32"
FRAGMENTS = "-movflags empty_moov+default_base_moof -frag_duration 300000"
KINDS = [
    "-f ipod -c:a aac",
    "-f ipod -c:a alac",
    f"-f mp4 {FRAGMENTS} -",
    f"{VIDEO} -c:v mpeg4 -f mp4",
    f"{VIDEO} -c:v mpeg4 -f mp4 {FRAGMENTS} -",
    "-f mp4 -c:a libopus -ar 48000",
    "-f mov -c:a pcm_s24le",
    "-f adts",
    "-f webm -c:a libopus",
    "-f webm -c:a libopus -live 1 -",
    "-f webm -c:a libvorbis",
    f"{VIDEO} -c:v mpeg4 -f matroska -c:a aac",
    "-f ogg -c:a flac",
    "-f mp3",
    "-f mp3 -q:a 2 -",
    "-f mp2",
    "-f flac -",
    "-f wav -c:a pcm_mulaw -",
    "-f wav -c:a libmp3lame",
]


def ffmpeg(folder, arguments):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments.split()]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


def encoded(tfp, options, channels=1, seconds=1.3):
    """Options that end with `-` write to a pipe. The sound begins loud, so its bit rate falls."""
    samples = np.arange(int(seconds * RATE))[:, None]
    sound = 0.2 * np.sin(samples * np.linspace(0.03, 0.2, channels))
    sound[:2000] += np.random.default_rng(0).uniform(-0.3, 0.3, (2000, channels))
    soundfile.write(tfp.folder / "source.wav", sound, RATE)
    if options.endswith(" -"):
        return ffmpeg(tfp.folder, f"-i source.wav {options}")
    ffmpeg(tfp.folder, f"-i source.wav {options} out")
    return (tfp.folder / "out").read_bytes()


def assert_as_ffmpeg(tfp, data):
    tfp.put("sound", data)
    expected, rate = soundfile.read(io.BytesIO(ffmpeg(tfp.folder, "-i sound -c:a pcm_f32be -f au -")), always_2d=True)
    [clip] = tfp.values(DECODE)
    assert clip["sample_rate"] == rate
    # Later releases of FFmpeg trim the last packet of an MP4 track.
    assert 0 <= len(clip["audio"]) - len(expected) <= (1023 if data[4:8] == b"ftyp" else 0)
    np.testing.assert_allclose(clip["audio"][: len(expected)], expected, atol=1e-3)


def length(tfp, data):
    tfp.put("sound", data)
    return tfp.values(f"len({DECODE}.audio)")[0]


@pytest.mark.parametrize("kind", KINDS)
def test_whole_and_cut(tfp, kind):
    data = encoded(tfp, kind)
    assert_as_ffmpeg(tfp, data)
    if "pcm_mulaw" not in kind:
        tfp.put("sound", data[: len(data) * 2 // 3 + 1])
        assert "cut short" in tfp.error(DECODE)


@pytest.mark.parametrize("kind", ["-f ogg -c:a libvorbis -ar 44100", "-f opus -ar 48000 -b:a 500k", "-f ipod"])
def test_surround_channels(tfp, kind):
    assert_as_ffmpeg(tfp, encoded(tfp, kind, channels=6))


def test_opus_past_full_scale_is_not_clipped(tfp):
    assert_as_ffmpeg(tfp, encoded(tfp, "-af volume=8 -f webm -c:a libopus"))


def test_opus_gain(tfp):
    data = bytearray(encoded(tfp, "-f webm -c:a libopus"))
    data[data.index(b"OpusHead") + 17] = 256 - 6
    assert_as_ffmpeg(tfp, data)


@pytest.mark.parametrize("rate", [8_000, 16_000])
def test_opus_speech_has_the_rate_of_its_recording(tfp, rate):
    """The packets hold speech of 16 kHz, which the decoder must bring down to the lower rate."""
    tfp.put("sound", encoded(tfp, f"-f opus -ar {rate} -application voip -b:a 20k -cutoff 8000"))
    expected, _ = soundfile.read(tfp.folder / "sound", always_2d=True)
    [clip] = tfp.values(DECODE)
    assert clip["sample_rate"] == rate
    np.testing.assert_allclose(clip["audio"], expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["-f wav -rf64 always -", "-f w64 -", "-f aiff -", "-f au -"])
def test_other_pipes(tfp, kind):
    assert length(tfp, encoded(tfp, kind, seconds=1)) == RATE


@pytest.mark.parametrize("kind", ["-f ipod", "-f webm -c:a libopus -live 1 -", "-f mp3 -q:a 2 -", "-f adts"])
def test_joined(tfp, kind):
    data = encoded(tfp, kind)
    assert length(tfp, data * 2) == 2 * length(tfp, data)


def test_an_mp3_with_no_header_joined_to_one_with(tfp):
    parts = [encoded(tfp, "-f mp3 -id3v2_version 0"), encoded(tfp, "-f mp3 -id3v2_version 0 -")]
    assert length(tfp, b"".join(parts)) == sum(length(tfp, part) for part in parts)


@pytest.mark.parametrize("ending", ["flac", "opus"])
def test_segments_add_up(tfp, ending):
    encoded(tfp, "-f wav", seconds=4)
    ffmpeg(tfp.folder, f"-i source.wav -f segment -segment_time 1.5 part%d.{ending}")
    lengths = tfp.values('list_files("part*") |> map(path => len(audio.decode(io.read_file(path)).audio))')
    assert len(lengths) == 3
    assert sum(lengths) == pytest.approx(4 * RATE, abs=0 if ending == "flac" else 320)


@pytest.mark.parametrize("cut", ["-t 0.5", "-ss 0.5"])
def test_a_flac_with_the_total_of_its_parent(tfp, cut):
    tfp.put("parent", encoded(tfp, "-f flac"))
    assert_as_ffmpeg(tfp, ffmpeg(tfp.folder, f"-i parent {cut} -c copy -f flac -"))


@pytest.mark.parametrize(
    ("kind", "mark", "lead"),
    [(f"-f mp4 {FRAGMENTS} -", b"moof", 4), ("-f webm -live 1 -cluster_time_limit 300 -", b"\x1f\x43\xb6\x75", 0)],
)
def test_a_lost_piece_of_a_live_recording(tfp, kind, mark, lead):
    data = encoded(tfp, kind)
    starts = [at - lead for at in range(len(data)) if data.startswith(mark, at)]
    tfp.put("sound", data[: starts[1]] + data[starts[2] :])
    assert "missing" in tfp.error(DECODE)


def test_clusters_of_unknown_size(tfp):
    """That is how a browser records."""
    head, *clusters = encoded(tfp, "-f webm -live 1 -cluster_time_limit 300 -").split(b"\x1f\x43\xb6\x75")
    unsized = [b"\x01" + b"\xff" * 7 + cluster[9 - cluster[0].bit_length() :] for cluster in clusters]
    assert_as_ffmpeg(tfp, b"\x1f\x43\xb6\x75".join([head, *unsized]))


def shortened(seed, channels=2, sample_type=5, commands=(0, 1, 2, 3, 7, 8)):
    """A SPHERE file with a Shorten stream of every command, with errors drawn at random."""
    draw = random.Random(seed)

    def rice(number, low_bits):
        return "0" * (number >> low_bits) + "1" + (f"{number % 2**low_bits:0{low_bits}b}" if low_bits else "")

    def signed(number, low_bits):
        return rice(~number * 2 + 1 if number < 0 else number * 2, low_bits + 1)

    def setting(number):
        return rice(number.bit_length(), 2) + rice(number, number.bit_length())

    bits = "".join(map(setting, [sample_type, channels, 8, 3, 4, 0]))
    for command in commands * 3:
        # A block of zeros after each keeps the values small.
        for own in [command] * channels + [8] * channels:
            bits += rice(6, 2) + rice(draw.randrange(3), 2) + rice(own, 2)
            if own != 8:
                bits += rice(2, 3)
                bits += rice(2, 2) + signed(20, 5) + signed(-9, 5) if own == 7 else ""
                bits += "".join(signed(draw.randint(-4, 6), 2) for _ in range(8))
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = f"NIST_1A\n   1024\nchannel_count -i {channels}\nsample_count -i {48 * len(commands)}\n"
    header += "sample_rate -i 8000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
    header += "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    return header.encode().ljust(1024) + b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")


def test_shorten(tfp):
    data = shortened(0)
    tfp.put("sound", data)
    expected = np.frombuffer(ffmpeg(tfp.folder, "-i sound -f s16le -"), np.int16)
    np.testing.assert_array_equal(np.round(np.ravel(tfp.values(DECODE)[0]["audio"]) * 32_768), expected)
    tfp.put("sound", data[:-20])
    assert "cut short" in tfp.error(DECODE)


def test_mutated_files_end_no_run(tfp):
    """Each is decoded or is a bad record. Those with checksums are never another length."""
    draw = random.Random(0)
    files = {kind: encoded(tfp, kind, seconds=0.2) for kind in [*KINDS, "-f opus", "-f aiff", "-f w64"]}
    for number, (kind, data) in enumerate([*files.items(), ("shorten", shortened(0))]):
        for copy in range(40):
            at = draw.randrange(draw.choice([min(len(data), 700), len(data)]))
            count = draw.choice([1, 4, 8])
            patch = draw.choice([bytes(count), b"\xff" * count, draw.randbytes(count), b""])
            tfp.put(
                f"{'opus' if kind == '-f opus' else 'other'}/{number}-{copy}", data[:at] + patch + data[at + count :]
            )
    code = 'list_files("{}/*") |> map(path => len(audio.decode(io.read_file(path), mixed_rates=true).audio))'
    assert 0 < len(tfp.values(code.format("other") + " |> ignore_errors")) < 40 * len(files)
    tfp.put("opus/whole", files["-f opus"])
    assert set(tfp.values(code.format("opus") + " |> ignore_errors")) == {3200}
