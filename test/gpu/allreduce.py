"""Adds up a tensor from each rank's GPU over NCCL, and fails unless the sum is right. With the
argument "gloo" it uses no GPU."""

import os
import sys

import torch
import torch.distributed as dist

backend = sys.argv[1] if len(sys.argv) > 1 else "nccl"
if backend == "nccl":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group(backend)
size = dist.get_world_size()
values = torch.full((1 << 22,), dist.get_rank() + 1, device="cuda" if backend == "nccl" else "cpu")
dist.all_reduce(values)
sums = values.unique().tolist()
dist.destroy_process_group()
if size != int(os.environ["HTMPI_SIZE"]) or sums != [size * (size + 1) // 2]:
    sys.exit(f"{size} ranks gave the sums {sums}")
