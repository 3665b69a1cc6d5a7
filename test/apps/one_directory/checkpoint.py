"""Ranks save the rows of a tensor, and load its columns, so each reads what the others wrote."""
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
for step in range(3):
    whole = torch.arange(256.0 * 256).reshape(256, 256) + step
    checkpoint.save({"a": distribute_tensor(whole, mesh, [Shard(0)])}, checkpoint_id="saved")
    state = {"a": distribute_tensor(torch.zeros_like(whole), mesh, [Shard(1)])}
    checkpoint.load(state, checkpoint_id="saved")
    assert torch.equal(state["a"].full_tensor(), whole)
print("equal")
dist.destroy_process_group()
