"""Functions with TensorFlow's names against its values. Each case is an expression of both languages."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

import tfpipe

random = np.random.default_rng(0)
INPUTS = {
    "pixels": random.integers(256, size=(13, 18, 3), dtype=np.uint8),
    "colors": random.random((2, 13, 18, 3), np.float32),
    "wave": random.standard_normal((2, 50), np.float32),
}
METHODS = ["lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
CASES = [
    *(
        f'image.resize(colors, {size}, "{method}", antialias={antialias})'
        for method in METHODS
        for size in ([5, 7], [30, 25])
        for antialias in ("false", "true")
    ),
    *(f"image.{call}".replace("X", x) for x in ("pixels", "colors") for call in (
        "adjust_hue(X, -0.3)", "adjust_saturation(X, 1.7)", "adjust_gamma(X, 0.6, 0.9)", "resize_with_pad(X, 20, 11)",
        "resize_with_pad(X, 9, 31)", "grayscale_to_rgb(X[..., :1])",
    )),
    *(f"image.{name}(colors)" for name in ("rgb_to_hsv", "hsv_to_rgb", "rgb_to_yuv", "yuv_to_rgb")),
    "image.adjust_jpeg_quality(pixels, 40)",
    "image.crop_and_resize(colors, [[0.1, 0.2, 0.8, 1.1], [0.9, 0.7, 0.1, 0.3]], [1, 0], [4, 5])",
    'image.crop_and_resize(colors, [[0.1, 0.2, 0.8, 1.1]], [1], [1, 5], "nearest", 0.5)',
    'image.extract_patches(colors, [1, 3, 4, 1], [1, 2, 5, 1], [1, 2, 1, 1], "SAME")',
    'image.extract_patches(colors, [1, 3, 4, 1], [1, 2, 5, 1], [1, 2, 1, 1], "VALID")',
    "signal.frame(wave, 8, 3)",
    "signal.frame(colors, 4, 3, true, 7, 1)",
    "signal.overlap_and_add(colors, 2)",
    "signal.hann_window(8)",
    "signal.hann_window(7)",
    "signal.hamming_window(6, false)",
    "signal.linear_to_mel_weight_matrix(10, 33, 16000, 0.0, 8000.0)",
    "signal.stft(wave, 12, 5)",
    "signal.stft(wave, 12, 5, 20, signal.hamming_window, true)",
    "signal.rfft(wave, [64])",
    "signal.irfft(signal.rfft(wave))",
    "signal.fft(signal.rfft(wave))",
    "signal.ifft(signal.rfft(wave))",
    'signal.dct(wave, norm="ortho")',
    "signal.mfccs_from_log_mel_spectrograms(wave)",
]  # fmt: skip


def plain(value):
    if isinstance(value, tf.RaggedTensor | tfpipe.Ragged):
        return [*plain(value.values), np.asarray(value.row_splits)]
    if isinstance(value, tf.SparseTensor | tfpipe.Sparse):
        return [np.asarray(part) for part in (value.indices, value.values, value.dense_shape)]
    if isinstance(value, dict):
        return [value["real"] + 1j * value["imag"]] if "imag" in value else plain(list(value.values()))
    return [part for item in value for part in plain(item)] if isinstance(value, list | tuple) else [np.asarray(value)]


@pytest.mark.parametrize("code", CASES)
def test_same_values(code):
    used = {name: value for name, value in INPUTS.items() if re.search(rf"\b{name}\b", code)}
    names = {name: getattr(module, name) for module in (tf, tf.math) for name in dir(module) if name[0] != "_"}
    tensors = {name: tf.constant(value) for name, value in used.items()}
    expected = eval(code, names | {word: json.loads(word) for word in ("true", "false")} | tensors)
    found = tfpipe.eval("".join(f"param {name}\n" for name in used) + code, **used)
    for own, theirs in zip(plain(found), plain(expected), strict=True):
        assert own.shape == theirs.shape
        if own.dtype.kind in "fc" or own.dtype == np.uint8:
            np.testing.assert_allclose(own * 1.0, theirs * 1.0, rtol=1e-4, atol=1 if own.dtype == np.uint8 else 2e-4)
        else:
            np.testing.assert_array_equal(own, theirs)
