"""Train on Fashion-MNIST in PyTorch: python train_torch.py FOLDER [CHECKPOINT].

With a checkpoint's path it may be killed at any moment. Run again, it sees just the batches that it would have seen.
"""

import sys
from pathlib import Path

import torch
from torch import nn

import tfpipe

EPOCHS = 2
SAVE_EVERY = 200


def main(folder: str, checkpoint: Path | None) -> None:
    data = tfpipe.load(Path(__file__).with_name("fashion_mnist.tfp"), data=folder)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters())

    saved = torch.load(checkpoint) if checkpoint and checkpoint.exists() else None
    if saved:
        print(f"resuming at batch {saved['data']['position']} of epoch {saved['data']['epoch']}")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    for epoch in range(saved["data"]["epoch"] if saved else 0, EPOCHS):
        batches = data["train"].iter(seed=0, epoch=epoch, to="torch")
        if saved and saved["data"]["epoch"] == epoch:
            batches.load_state_dict(saved["data"])
        for step, (images, labels) in enumerate(batches, start=1):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            if checkpoint and step % SAVE_EVERY == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "data": batches.state_dict()}
                torch.save(state, draft := checkpoint.with_suffix(".draft"))
                draft.replace(checkpoint)
                print(f"saved at batch {state['data']['position']}")

        with torch.no_grad():
            hits = torch.cat([model(images).argmax(1) == labels for images, labels in data["test"].iter(to="torch")])
        print(f"epoch {epoch}: test accuracy {hits.float().mean():.3f}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]) if len(sys.argv) > 2 else None)
