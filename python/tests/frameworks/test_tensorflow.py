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
    "share": random.uniform(0.05, 0.95, (3, 4)).astype(np.float32),
    "ids": random.integers(5, size=(3, 4)),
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
    *(f"{name}(share)" for name in (
        "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "expm1", "reciprocal", "softplus", "softsign",
        "log_sigmoid", "negative", "log_softmax", "reduce_logsumexp", "reduce_euclidean_norm", "cumprod",
    )),
    "acosh(share + 1)",
    "reduce_logsumexp(share * 500, 1, true)",
    "cumprod(ids + 1, 1, true, true)",
    *(f"{name}(round(share), share[0] - 0.03)" for name in (
        "atan2", "xlogy", "xlog1py", "xdivy", "multiply_no_nan", "squared_difference",
    )),
    *(f"{name}(ids - 2, ids[0] + 1)" for name in (
        "add", "subtract", "multiply", "divide", "floordiv", "floormod", "equal", "not_equal", "less", "less_equal",
        "greater", "greater_equal", "bitwise.bitwise_and", "bitwise.bitwise_or", "bitwise.bitwise_xor",
        "bitwise.left_shift", "bitwise.right_shift",
    )),
    *(f"logical_{name}(ids > 1, share > 0.5)" for name in ("and", "or", "xor")),
    "(logical_not(ids > 1), bitwise.invert(ids))",
    *(f"segment_{name}(share, [0, 0, 2])" for name in ("max", "min", "mean", "prod")),
    *(f"unsorted_segment_{name}(share, ids - 1, 6)" for name in ("max", "min", "mean", "prod", "sqrt_n")),
    "(unsorted_segment_max(ids, [2, 0, 2], 3), unsorted_segment_prod(ids, [2, 0, 2], 3))",
    "sparse.segment_sqrt_n(share, [0, 2, 1], [0, 0, 2])",
    *(f"sets.{name}(ids, sparse.from_dense(ids[::-1]))" for name in ("union", "intersection", "difference")),
    "(sets.difference(ids, ids[:, :1] + 1, false), sets.size(sparse.from_dense(ids)))",
    "sets.union(strings.as_string(ids), strings.as_string(ids + 8))",
    "sparse.cross_hashed([ids, sparse.from_dense(ids), strings.as_string(ids)], 1000)",
    "sparse.cross_hashed([ids - 3, strings.as_string(ids)], hash_key=7)",
    "ragged.cross([strings.as_string(ids), ragged.boolean_mask(ids, ids > 1), sparse.from_dense(ids)])",
    "ragged.cross_hashed([strings.as_string(ids), ragged.boolean_mask(ids, ids > 1)], 50)",
    "(ragged.row_splits_to_segment_ids([0, 2, 2, 3]), ragged.segment_ids_to_row_splits([0, 0, 2], 4))",
    "ragged.stack_dynamic_partitions(share, [2, 0, 2], 4)",
    "cumsum(ragged.boolean_mask(share, ids > 1), 1, true, true)",
    "cumsum(ragged.boolean_mask(ids, ids > 1))",
    "bincount(ragged.boolean_mask(ids, ids > 1), axis=-1)",
    "bincount(ragged.boolean_mask(ids, ids > 1), ragged.boolean_mask(share, ids > 1), 7)",
    "gather_nd(ragged.constant([[[1, 2], []], [[3]]]), [[[0, 0], [1, 0]], [[0, 1], [0, 0]]])",
    "gather_nd(ids, ragged.constant([[[0, 1], [2, 3]], []], ragged_rank=1))",
    "gather_nd(ragged.constant([[1, 2], [3]]), [[0]])",
    "strings.to_hash_bucket_strong(strings.as_string(ids), 1000, [123, 456])",
    'strings.unsorted_segment_join(["a", "b", "c"], [2, 0, 2], 4, "-")',
    'strings.unicode_transcode(["aé", ""], "UTF-8", "UTF-16-BE")',
]  # fmt: skip


def plain(value):
    if isinstance(value, tf.RaggedTensor | tfpipe.Ragged):
        return [*plain(value.values), np.asarray(value.row_splits)]
    if isinstance(value, tf.SparseTensor | tfpipe.Sparse):
        return [np.asarray(part) for part in (value.indices, value.values, value.dense_shape)]
    if isinstance(value, dict):
        return [value["real"] + 1j * value["imag"]] if "imag" in value else plain(list(value.values()))
    return (
        [part for item in value for part in plain(item)]
        if isinstance(value, list | tuple)
        else [np.asarray(value, object if isinstance(value, bytes) else None)]
    )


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
            values = [value.encode() if isinstance(value, str) else value for value in own.reshape(-1).tolist()]
            assert values == theirs.reshape(-1).tolist()


def test_jpeg_quality_is_that_of_the_accurate_method():
    expected = tf.image.adjust_jpeg_quality(INPUTS["pixels"], 40, dct_method="INTEGER_ACCURATE").numpy()
    found = tfpipe.eval("image.adjust_jpeg_quality(pixels, 40)", pixels=INPUTS["pixels"])
    np.testing.assert_allclose(found * 1.0, expected * 1.0, atol=1)


@pytest.mark.parametrize("module", ["math", "strings", "sparse", "ragged", "random", "sets", "bitwise", "lookup"])
def test_every_public_name_is_a_builtin_or_has_advice(module):
    vague = ("did you mean", "define it", "holds `", "none is called", "only records")
    for name in (name for name in dir(getattr(tf, module)) if name[0] != "_"):
        try:
            tfpipe.eval(name if module == "math" else f"{module}.{name}")
        except tfpipe.Error as error:
            assert not any(words in str(error) for words in vague), str(error)
