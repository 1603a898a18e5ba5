"""A warning under the real `torchrun`, which gives its workers 30 seconds after a SIGTERM."""

import shutil

import pytest

from gangline.model.commands import Stop
from tests.agent.host import LAUNCH

pytestmark = pytest.mark.system

TRAINER = """
import signal, time
import torch.utils.data

warned = []
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda *_: warned.append(time.time()))
batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=1))
next(batches)
print("up")
while not warned:
    time.sleep(0.1)
time.sleep(60)
print("saved", next(batches).item(), "after", len(warned), "warning")
"""


@pytest.mark.parametrize("warning", ["USR1", "TERM"])
def test_a_warned_worker_finishes_a_long_checkpoint(host, warning):
    if not shutil.which("torchrun"):
        pytest.skip("needs torchrun on the PATH")
    (host.folder / "train.py").write_text(TRAINER)

    async def act():
        script = "torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=1 train.py; exit $?"
        await host.launch(script, checkpoint_signal=warning)
        host.order(stop=[Stop(LAUNCH, 1000, warn_ms=100_000)])
        return await host.ended()

    assert host.with_agent(act).exit_code == 0
    assert "saved 1 after 1 warning" in host.output
