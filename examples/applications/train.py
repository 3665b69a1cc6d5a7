"""Fits a line with Lightning, whose loader has two worker processes. Each sample also tells how many
CPUs its worker may use."""

import os
import socket
from typing import Any

import pytorch_lightning
import torch


class Points(torch.utils.data.Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        return 64

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return torch.tensor([index / 64]), len(os.sched_getaffinity(0))


class Line(pytorch_lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.worker_cpus: set[int] = set()

    def training_step(self, batch: tuple[Any, Any]) -> Any:
        x, cpus = batch
        self.worker_cpus.update(cpus.tolist())
        return torch.nn.functional.mse_loss(self.layer(x), 2 * x)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.5)


def main() -> None:
    model = Line()
    trainer = pytorch_lightning.Trainer(
        strategy="ddp",
        num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        max_epochs=20,
        barebones=True,
    )
    loader = torch.utils.data.DataLoader(Points(), 4, num_workers=2, persistent_workers=True)
    trainer.fit(model, loader)
    print(
        f"rank {trainer.global_rank} on node {trainer.node_rank}, {socket.gethostname()}:"
        f" slope {model.layer.weight.item():.1f}, workers on {sorted(model.worker_cpus)} CPUs\n",
        end="",
    )


if __name__ == "__main__":
    main()
