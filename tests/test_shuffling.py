"""Whole shuffles and caches of data that is too large to hold."""

import json
import os
import resource
import signal
import subprocess
import tarfile
import time
from io import BytesIO

import pytest
from conftest import TFP

ROWS = 9000
FILLER = "x" * 2000


def run(tfp, code, *flags, **options):
    env = {"TFP_CACHE_DIR": str(tfp.folder / "cache")}
    command = [TFP, "-e", code, "--format", "json", "--seed", "4", *flags]
    return subprocess.run(command, cwd=tfp.folder, env=env, capture_output=True, text=True, timeout=300, **options)


def archive():
    out = BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for n in range(ROWS):
            for name, body in [(f"{n}.n", str(n).encode()), (f"{n}.text", FILLER.encode())]:
                member = tarfile.TarInfo(name)
                member.size = len(body)
                tar.addfile(member, BytesIO(body))
    return out.getvalue()


FILES = {
    "a.csv": lambda: "\ufeffA title\r\n\r\nn,text\r\n" + "\r\n\r\n".join(f'{n},"{FILLER}\n,"' for n in range(ROWS)),
    "a.jsonl": lambda: "\ufeff" + "\n \n".join(json.dumps({"n": n, "text": FILLER}) for n in range(ROWS)),
    "a.tar": archive,
}


@pytest.mark.parametrize("name", FILES)
def test_an_index_gives_the_order_of_a_shuffle_in_memory(tfp, name):
    tfp.put(name, FILES[name]())
    code = f'read_{name[2:]}("{name}") |> shuffle |> map(r => r.n)'
    held = run(tfp, code, "--no-rules").stdout
    assert len(held.split()) == ROWS and not (tfp.folder / "cache").exists()
    assert run(tfp, code).stdout == held
    [index] = (tfp.folder / "cache/indexes-1").iterdir()
    index.write_bytes(index.read_bytes()[:-5])
    assert run(tfp, code).stdout == held


def test_a_record_fetched_by_an_index_is_named_in_its_error(tfp):
    tfp.put(
        "a.jsonl", "".join(json.dumps({"n": n if n != 7000 else "seven", "text": FILLER}) + "\n" for n in range(ROWS))
    )
    code = 'read_jsonl("a.jsonl", spec={n: int64[]}) |> shuffle'
    assert "line 7001" in run(tfp, code + " |> drain").stderr
    assert run(tfp, code + " |> ignore_errors |> drain").stdout == f"{ROWS - 1}\n"


def test_more_than_fits_in_memory_is_shuffled_in_the_same_order(tfp):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    wide = "from_range(6000) |> map(n => broadcast_to(n, [10000])) |> shuffle |> map(x => reduce_max(x[::1000]))"
    done = run(tfp, wide, "--threads", "2", preexec_fn=limit)
    assert (done.stdout, done.stderr) == (run(tfp, "from_range(6000) |> shuffle").stdout, "")


def test_a_cache_is_made_by_one_process_and_taken_over_if_that_dies(tfp):
    os.mkfifo(tfp.folder / "gate")
    tfp.put("names.txt", "gate\n")
    code = 'read_lines("names.txt") |> map(io.read_file) |> cache("a.cache") |> shuffle'
    first = subprocess.Popen([TFP, "-e", code], cwd=tfp.folder)
    while not (tfp.folder / ".a.cache.lock").exists():
        time.sleep(0.01)
    second = subprocess.Popen([TFP, "-e", code], cwd=tfp.folder, stdout=subprocess.PIPE, text=True)
    with (tfp.folder / "gate").open("w"):
        first.send_signal(signal.SIGSTOP)
        (tfp.folder / "gate").unlink()
        tfp.put("gate", "open")
        time.sleep(0.5)
        assert second.poll() is None
        first.kill()
    assert "open" in second.communicate(timeout=60)[0] and first.wait() != 0
