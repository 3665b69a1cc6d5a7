"""Adds up one tensor from each rank, over gloo. On GPUs, use the nccl backend instead, and first
call torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))."""

import socket

import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    values = torch.full((1_000_000,), rank + 1)
    dist.all_reduce(values)
    print(
        f"rank {rank} of {dist.get_world_size()} on {socket.gethostname()}:"
        f" {torch.get_num_threads()} thread(s), sums {values.unique().tolist()}\n",
        end="",
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
