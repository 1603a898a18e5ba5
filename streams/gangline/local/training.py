"""A small data-parallel training job in NumPy, which knows Gangline only by its variables.

Every replica computes gradients on its own shard. Rank 0 averages them over TCP and writes the
checkpoints. The data follows from the step and the rank, so a run that resumes from a checkpoint
ends with exactly the weights of one that was never disturbed.
"""

import argparse
import hashlib
import os
import socket
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
INPUTS, HIDDEN, BATCH, RATE = 16, 32, 64, 0.1
WEIGHTS = INPUTS * HIDDEN + HIDDEN


def gradient(weights: Vector, step: int, rank: int) -> Vector:
    """Of a two-layer network that learns a fixed curved function. The loss is appended."""
    inner, outer = weights[:-HIDDEN].reshape(INPUTS, HIDDEN), weights[-HIDDEN:]
    inputs = np.random.default_rng([step, rank]).normal(size=(BATCH, INPUTS))
    targets = np.sin(inputs @ np.linspace(-0.4, 0.4, INPUTS))
    hidden = np.tanh(inputs @ inner)
    error = hidden @ outer - targets
    to_inner = inputs.T @ (np.outer(error, outer) * (1 - hidden**2))
    total: Vector = np.concatenate([to_inner.ravel(), hidden.T @ error, [error @ error]])
    return total / BATCH


def receive(peer: socket.socket, count: int) -> Vector:
    data = peer.recv(8 * count, socket.MSG_WAITALL)
    if len(data) < 8 * count:
        raise SystemExit("a peer went away")
    return np.frombuffer(data)


def connect(rank: int, replicas: int) -> list[socket.socket]:
    """Rank 0 gets its peers in order of rank, and each of those gets rank 0."""
    address = os.environ["GANGLINE_MASTER_ADDR"], int(os.environ["GANGLINE_MASTER_PORT"])
    if rank == 0:
        with socket.create_server(address) as server:
            peers = [server.accept()[0] for _ in range(replicas - 1)]
        return sorted(peers, key=lambda peer: float(receive(peer, 1)[0]))
    for _ in range(6000):
        try:
            master = socket.create_connection(address)
        except ConnectionRefusedError:
            time.sleep(0.01)
        else:
            master.sendall(np.float64(rank).tobytes())
            return [master]
    raise SystemExit("rank 0 never listened")


def share(peers: list[socket.socket], rank: int, values: Vector) -> Vector:
    """Rank 0's values, for everyone."""
    if rank:
        return receive(peers[0], len(values))
    for peer in peers:
        peer.sendall(values.tobytes())
    return values


def average(peers: list[socket.socket], rank: int, values: Vector) -> Vector:
    if rank:
        peers[0].sendall(values.tobytes())
    else:
        values = np.mean([values, *(receive(peer, len(values)) for peer in peers)], axis=0)
    return share(peers, rank, values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--pause", type=float, default=0.02, help="seconds after each step")
    args = parser.parse_args()
    rank = int(os.environ["GANGLINE_RANK"])
    peers = connect(rank, int(os.environ["GANGLINE_REPLICAS"]))

    saved = np.append(np.random.default_rng(0).normal(size=WEIGHTS) / 4, 0)
    if rank == 0 and args.checkpoint.exists():
        saved = np.load(args.checkpoint)
    saved = share(peers, rank, saved)
    weights, done = saved[:-1], int(saved[-1])
    for step in range(done + 1, args.steps + 1):
        mean = average(peers, rank, gradient(weights, step, rank))
        weights = weights - RATE * mean[:-1]
        if step == done + 1:
            print(f"training from step {done} at {time.time():.3f}")
        if rank == 0 and (step % 25 == 0 or step == args.steps):
            draft = args.checkpoint.with_suffix(".draft.npy")
            np.save(draft, np.append(weights, step))
            draft.replace(args.checkpoint)
            print(f"step {step}: loss {mean[-1]:.4f}, checkpoint written")
        time.sleep(args.pause)
    print(f"final weights {hashlib.sha256(weights.tobytes()).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
