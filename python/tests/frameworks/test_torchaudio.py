"""Audio functions against torchaudio's and transformers' values."""

import numpy as np
import pytest
import torch
import torchaudio
from transformers import WhisperFeatureExtractor

import tfpipe

KAISER_BEST = (64, 0.9475937167399596, "sinc_interp_kaiser", 14.769656459379492)


def sound(samples):
    noise = np.random.default_rng(0).standard_normal(samples)
    return (0.4 * np.sin(np.arange(samples) ** 1.2 * 0.02) + 0.01 * noise).astype(np.float32)


def run(code, x, rate=16_000):
    return tfpipe.eval(f"param clip\naudio.{code}", clip={"audio": x, "sample_rate": rate})


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 48_000])
def test_resampling(rate):
    x = sound(9001)
    expected = torchaudio.functional.resample(torch.tensor(x).double(), rate, 16_000, *KAISER_BEST)
    np.testing.assert_allclose(run("resample(clip, 16000).audio", x, rate), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        (', n_fft=512, win_length=400, f_min=20, f_max=7600, mel_scale="slaney"', {"n_fft": 512, "win_length": 400}),
    ],
)
def test_log_mel(options, settings):
    x = sound(20_011)
    slaney = {"f_min": 20, "f_max": 7600, "mel_scale": "slaney", "norm": "slaney"} if settings else {}
    mel = torchaudio.transforms.MelSpectrogram(n_mels=80, hop_length=160, **settings, **slaney)
    np.testing.assert_allclose(run(f"log_mel(clip{options})", x), (mel(torch.tensor(x)) + 1e-6).log().T, atol=5e-3)


@pytest.mark.parametrize(("samples", "mels"), [(50, 80), (70_001, 80), (480_000, 128)])
def test_whisper(samples, mels):
    x = sound(samples)
    expected = WhisperFeatureExtractor(mels)(x, sampling_rate=16_000)["input_features"][0]
    np.testing.assert_allclose(run(f"whisper_features(clip, {mels})", x), expected, atol=1e-4)


def test_noise():
    x, noise = sound(999), sound(999)[::-1].copy()
    expected = torchaudio.functional.add_noise(torch.tensor(x), torch.tensor(noise), torch.tensor(7.0))
    own = run("add_noise(clip, 7, {..clip, audio: clip.audio[::-1]}).audio", x)
    np.testing.assert_allclose(own, expected, atol=1e-6)
