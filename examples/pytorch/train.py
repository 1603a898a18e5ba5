"""Data-parallel training on the CPU that can be stopped, or killed, at any moment.

Start it with torchrun. Each batch depends only on the step and the rank, so a run that resumes
from a checkpoint ends exactly as an undisturbed one does.
"""

import argparse
import os
import signal
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    parser.add_argument("--step-seconds", type=float, default=0, help="act like a larger model")
    parser.add_argument("--save-seconds", type=float, default=0, help="likewise, when warned")
    return parser.parse_args()


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    seed = step * dist.get_world_size() + dist.get_rank()
    inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(seed))
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def total(value: float) -> float:
    """The sum over all ranks."""
    shared = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(shared)
    return shared.item()


def save(state: dict[str, object], path: Path, seconds: float) -> None:
    """The last checkpoint stays whole until the new one is."""
    if dist.get_rank() == 0:
        with (draft := path.with_suffix(".draft")).open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        time.sleep(seconds)
        draft.replace(path)
    dist.barrier()


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(options: argparse.Namespace, warned: threading.Event) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    done = 0
    if options.checkpoint.exists():
        state = torch.load(options.checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
        say(f"resumed from step {done}")
    # Else DDP regroups the gradients after its first step, and a resumed run rounds differently.
    parallel = DistributedDataParallel(model, find_unused_parameters=True)
    for step in range(done + 1, options.steps + 1):
        inputs, targets = batch(step)
        optimizer.zero_grad()
        nn.functional.mse_loss(parallel(inputs), targets).backward()
        optimizer.step()
        time.sleep(options.step_seconds)
        # The signal reaches the ranks at different times, and all must stop at the same step.
        stopping = total(warned.is_set()) > 0
        if stopping or step % options.save_every == 0:
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(state, options.checkpoint, options.save_seconds if stopping else 0)
            say(f"saved step {step}{' after a warning' if stopping else ''}")
        if stopping:
            return
    inputs, targets = batch(0)
    loss = total(nn.functional.mse_loss(model(inputs), targets).item()) / dist.get_world_size()
    say(f"final loss {loss:.9f}")


def main() -> None:
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())
    options = read_options()
    dist.init_process_group("gloo")
    train(options, warned)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
