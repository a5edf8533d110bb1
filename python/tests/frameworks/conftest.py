"""The fixture that runs a job on the processes of a `torch.distributed` world."""

import importlib
import json
import multiprocessing
import os
import socket
import sys
import time

import pytest

# TRL reports each trainer that is made, unless this is set before it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

SECONDS_FOR_A_JOB = 600

# Importing the frameworks takes longer than most jobs, so the ranks are forked from a process that has done only that.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(
    ["lightning", "torchdata.stateful_dataloader", "transformers.trainer", "trl.trainer.sft_trainer", "tfpipe.torch"]
)


def run_rank(name, options, folder, environment):
    import torch

    os.environ.update(environment)
    os.chdir(folder)
    log = os.open("log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)

    module, _, function = name.rpartition(".")
    jobs = importlib.import_module(module or "jobs")
    result = getattr(jobs, function if module else f"with_{function}")(**options)
    with open(f"{os.environ['RANK']}.json", "w") as file:
        json.dump(result if module else jobs.seen, file)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()  # The first process holds the store, so it must not leave before the others.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


@pytest.fixture
def job(tmp_path):
    """Runs `with_NAME` of `jobs.py`, or `MODULE.FUNCTION`, and gives what each process saw or returned."""

    def run(name, processes=2, /, **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        common |= {"WORLD_SIZE": str(processes), "LOCAL_WORLD_SIZE": str(processes), "GLOO_SOCKET_IFNAME": "lo"}
        (tmp_path / "log").write_text("")
        ranks = []
        for rank in map(str, range(processes)):
            environment = common | {"RANK": rank, "OMP_NUM_THREADS": "1"}
            environment |= {"LOCAL_RANK": rank} if processes > 1 else {}
            ranks.append(FORK_SERVER.Process(target=run_rank, args=(name, options, tmp_path, environment)))
            ranks[-1].start()

        deadline = time.monotonic() + SECONDS_FOR_A_JOB
        while any(rank.is_alive() for rank in ranks) and time.monotonic() < deadline:
            if any(rank.exitcode for rank in ranks):
                # The others may be about to say why, or may wait for that one for ever.
                deadline = min(deadline, time.monotonic() + 20)
            time.sleep(0.05)
        codes = [rank.exitcode for rank in ranks]
        for rank in ranks:
            rank.kill()
            rank.join()
        if codes != [0] * processes:
            raise RuntimeError(f"the processes ended with {codes}:\n{(tmp_path / 'log').read_text()}")
        return [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(processes)]

    return run
