"""What a script shares with Python gives Python's results."""

import itertools
import re
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

import tfpipe

INTEGERS = [0, 7, -7, 255, 1234567, -1234567, 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, -1.25, 2.675, 100.0, 999.9996, 1234567.891, 1e-7, 1e22, float("inf"), float("nan")]
TEXTS = ["", "a", "banana", "né 猫", "aaa", " a1 b22 "]
LAYOUTS = ["", "9", "09", "<9", "*^10", "é>9", "=+9", " ", "+", ",", "_", "012,"]


def texts(values):
    return np.array(values, dtype=object)


@pytest.mark.parametrize(
    ("values", "endings"),
    [
        (INTEGERS, ["", "d", "x", "X", "b", "o", ".1f", "e", "%"]),
        (FLOATS, ["f", ".0f", ".2f", "e", ".2E", "g", ".3g", ".1%", ".3", ".1"]),
        (TEXTS, ["", "s", ".2"]),
    ],
)
def test_formats(values, endings):
    x = texts(values) if values is TEXTS else np.array(values)
    for spec in map("".join, itertools.product(LAYOUTS, endings)):
        try:
            expected = [format(value, spec) for value in values]
        except ValueError:
            continue
        assert list(tfpipe.eval(f'from_slices(x) |> map(v => f"{{v:{spec}}}")', x=x)) == expected, spec


def test_a_format_can_name_its_base():
    assert tfpipe.eval('f"{255:#x} {-5:#07b} {true:d}"') == f"{255:#x} {-5:#07b} {True:d}"


@pytest.mark.parametrize("part", ["a", "an", "aa", "猫", "z"])
def test_parts_of_strings(part):
    twins = {
        "strings.contains(x, part)": lambda text: part in text,
        "strings.starts_with(x, part)": lambda text: text.startswith(part),
        "strings.ends_with(x, part)": lambda text: text.endswith(part),
        "strings.count(x, part)": lambda text: text.count(part),
        'strings.replace(x, part, "\\\\1")': lambda text: text.replace(part, "\\1"),
        'strings.replace(x, part, "", 1)': lambda text: text.replace(part, "", 1),
    }
    for code, twin in twins.items():
        assert tfpipe.eval(code, x=texts(TEXTS), part=part).tolist() == list(map(twin, TEXTS)), code


@pytest.mark.parametrize("pattern", [r"\d+", "a(n?)", "", r"[^ ]+", "(z)?a"])
def test_matches(pattern):
    code = "from_slices(x) |> map(s => (strings.regex_find_all(s, p), strings.regex_count(s, p)))"
    found = tfpipe.eval(code, x=texts(TEXTS), p=pattern).iter(to="python")
    assert list(found) == [(re.findall(pattern, text), len(re.findall(pattern, text))) for text in TEXTS]


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(form):
    known = [character for character in map(chr, range(1, 0x20000)) if unicodedata.category(character)[0] != "C"]
    samples = ["".join(known[start : start + 9]) for start in range(0, len(known), 9)]
    samples += [unicodedata.normalize("NFD", sample) for sample in samples]
    found = tfpipe.eval("strings.normalize(x, form)", x=texts(samples), form=form)
    assert found.tolist() == [unicodedata.normalize(form, sample) for sample in samples]


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_meshgrid(indexing):
    found = tfpipe.eval("stack(meshgrid(range(2), range(3), range(4), indexing=i))", i=indexing)
    np.testing.assert_array_equal(found, np.meshgrid(range(2), range(3), range(4), indexing=indexing))


@pytest.mark.parametrize(
    "code",
    [
        "from_range(9) |> map(n => { while n >= 0 {}; n })",
        "from_range(9) |> scan(0, (s, n) => { while n >= 0 {}; (s, n) })",
        "from_range(999) |> reduce(0, (s, n) => { while n >= 900 {}; s })",
        "fn f(n) { while n >= 0 {}; yield n }; from_range(9) |> flat_map(f)",
        "fn f(n) { var i = 0; while i >= 0 { i = (i + n) % 7 }; yield i }; f(1)",
    ],
)
def test_ctrl_c_stops_an_endless_loop(code):
    program = f"""if True:
        import os, signal, threading, time, tfpipe
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            list(tfpipe.eval({code!r}))
        except KeyboardInterrupt:
            print("stopped")
        before = -1  # No thread may go on with the loop.
        while time.process_time() - before > 0.01:
            before = time.process_time()
            time.sleep(0.3)"""
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30, check=True)
    assert child.stdout == "stopped\n"
