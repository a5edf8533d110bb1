"""Fits a line on any number of processes, and goes on after a kill on any other number.

torchrun --nproc-per-node 2 train.py s3://BUCKET/points checkpoint.pt
torchrun --nproc-per-node 3 train.py s3://BUCKET/points checkpoint.pt
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import tfpipe


def main(data: str, checkpoint: Path) -> None:
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    dataset = tfpipe.load(Path(__file__).with_name("points.tfp"), data=data)
    batches = dataset.iter(seed=0, rank=rank, world_size=ranks, to="torch")
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        batches.load_state_dict(saved["data"])  # One state serves every rank.

    for batch in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
        optimizer.step()
        print(f"trained on {batch['id'].tolist()}\n", end="", flush=True)
        if rank == 0:
            torch.save({"model": model.state_dict(), "data": batches.state_dict()}, checkpoint.with_suffix(".new"))
            os.replace(checkpoint.with_suffix(".new"), checkpoint)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
