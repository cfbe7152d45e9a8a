"""A home-made loop under DDP and gloo: torchrun --standalone --nproc-per-node 3 train_ddp.py"""

import os
from pathlib import Path

import faults
import torch
import torch._dynamo  # imported later, it keeps the process group alive, whose threads can then abort the exit
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

SAVER = 0  # the rank that prints and saves


def batches(workers):
    inputs = torch.randn(3200, 16)
    data = TensorDataset(inputs, inputs.sum(1, keepdim=True) + torch.randn(3200, 1))
    loader = DataLoader(data, batch_size=32, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
    while True:
        yield from loader


def save(path, step, model, optimizer, fault):
    if dist.get_rank() == SAVER:
        state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        fault.in_save(step, state)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, path)
    dist.barrier()


def load(path, model, optimizer):
    state = torch.load(path)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    if dist.get_rank() == SAVER:
        print(f"Resuming from {path}")
    return state["step"]


def train(options):
    rank, folder = dist.get_rank(), Path(options.output)
    torch.manual_seed(rank)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
    checkpoint = max(folder.glob("*.pt"), key=os.path.getmtime, default=None) if options.resume else None
    done = load(checkpoint, model, optimizer) if checkpoint else 0
    at_fault = SAVER if options.fault.endswith("save") else options.rank
    fault = faults.Fault(options, is_armed=checkpoint is None and at_fault in (rank, -1))
    replicas = DistributedDataParallel(model)
    for step, (inputs, targets) in zip(range(done + 1, options.steps + 1), batches(options.workers), strict=False):
        loss = fault.in_step(step, torch.nn.functional.mse_loss(replicas(inputs), targets))
        total = loss.detach().clone()
        dist.all_reduce(total)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == SAVER and step % options.log_every == 0:
            print(f"step {step}/{options.steps} | loss {total.item() / dist.get_world_size():.4f}")
        if step % options.save_every == 0:
            save(folder / ("last.pt" if options.overwrite else f"step_{step}.pt"), step, model, optimizer, fault)


def main():
    flags = faults.parser(__doc__)
    flags.add_argument("--rank", type=int, default=1, help="the rank at fault, or -1 for all; rank 0 saves")
    flags.add_argument("--workers", type=int, default=0, help="of each rank's data loader")
    flags.add_argument("--overwrite", action="store_true", help="keep only last.pt")
    flags.set_defaults(output="checkpoints", save_every=100, log_every=10)
    options = flags.parse_args()
    dist.init_process_group("gloo")
    train(options)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
