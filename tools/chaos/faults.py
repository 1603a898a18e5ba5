"""The faults. Each kind of part has a lane of its own, so those of different kinds overlap."""

import contextlib
import errno
import random
import shutil
import signal
import time

from confluent_kafka import KafkaException

from tools.chaos.rig import CLOSING, wait_for

# Some are over before the group notices, and some after a successor has started.
FREEZE_S = (1, 10)
# Longer than Kafka's clients wait for an answer.
BROKER_FREEZE_S = (3, 20)
# Longer than the time between a decider's checkpoints.
FULL_S = 12


class Lane:
    def __init__(self, rig, kind, seed, record):
        self._rig, self._kind, self._record = rig, kind, record
        self._random = random.Random(f"{seed}/{kind}")
        faults = [self.kill, self.freeze, self.stop]
        if kind in ("decider", "monitor", "api"):
            faults += [self.kill, self.freeze, self.kill_all, self.replace]
            faults += [self.delete_folder, self.corrupt_folder]
            faults += [self.fill_disk] * rig.small_disks
        elif kind == "broker":
            faults += [self.kill, self.freeze]
        elif kind == "simulator":
            faults = [self.freeze]  # its death would be a reboot of every one of its nodes
        self._faults = faults

    def run(self, until):
        while True:
            for fault in self._random.sample(self._faults, len(self._faults)):
                pause_s = self._random.uniform(0, 60 if self._kind == "simulator" else 4)
                if time.monotonic() + pause_s > until or CLOSING.wait(pause_s):
                    return
                part = self._victim()
                self._record(self._kind, fault.__name__, part.name)
                fault(part)
                self._await_health()

    def kill(self, part):
        self._restart(part, signal.SIGKILL)

    def stop(self, part):
        self._restart(part, signal.SIGTERM)

    def kill_all(self, _):
        for part in (parts := self._rig.of_kind(self._kind)):
            part.end()
        for part in parts:
            part.start()

    def freeze(self, part):
        part.process.send_signal(signal.SIGSTOP)
        time.sleep(self._random.uniform(*BROKER_FREEZE_S if self._kind == "broker" else FREEZE_S))
        part.process.send_signal(signal.SIGCONT)

    def replace(self, part):
        """Add a worker with an empty disk, and then remove another for good."""
        self._rig.serve(self._kind).await_ready()
        time.sleep(self._random.uniform(0, 2))
        self._rig.parts.remove(part)
        part.end(signal.SIGTERM)

    def delete_folder(self, part):
        """Under the running process, which goes on for a while."""
        shutil.rmtree(part.home / self._kind, ignore_errors=True)
        time.sleep(self._random.uniform(0, 4))
        self.kill(part)

    def corrupt_folder(self, part):
        part.end()
        # Seeded apart, since the files that there are depend on timing.
        rot = random.Random(self._random.random())
        pattern = rot.choice(["*.sst", "*.sst", "*.log", "MANIFEST-*", "CURRENT", "*"])
        for file in (part.home / self._kind).rglob(pattern):
            if file.is_file() and (size := file.stat().st_size):
                with file.open("r+b") as damaged:
                    damaged.seek(rot.randrange(size))
                    damaged.write(rot.randbytes(64))
        part.start()

    def fill_disk(self, part):
        """And half the time, make it start on the full disk."""
        with (filler := part.home / "filler").open("wb", buffering=0) as file:
            if self._random.random() < 0.5:
                part.end()
                _fill(file)
                part.start()
            until = time.monotonic() + FULL_S
            while time.monotonic() < until:
                _fill(file)
                time.sleep(0.2)
            part.await_ready()
        filler.unlink()

    def _restart(self, part, number):
        part.end(number)
        time.sleep(self._random.uniform(0, 4))
        part.start()

    def _victim(self):
        parts, choice = self._rig.of_kind(self._kind), self._random.randrange(12)
        if self._kind == "broker":
            journal = wait_for("whole replicas", self._whole_topics)["gangline.journal"].partitions
            return parts[journal[choice % len(journal)].leader]
        return parts[choice % len(parts)]

    def _await_health(self):
        if self._kind == "broker":
            time.sleep(2)
            wait_for("whole replicas", self._whole_topics)
        elif self._kind != "simulator":
            for part in self._rig.of_kind(self._kind):
                part.await_ready()

    def _whole_topics(self):
        time.sleep(0.5)
        with contextlib.suppress(KafkaException):
            topics = self._rig.admin.list_topics(timeout=5).topics
            partitions = [each for topic in topics.values() for each in topic.partitions.values()]
            if partitions and all(len(each.isrs) == len(each.replicas) for each in partitions):
                return topics
        return None


def _fill(file):
    try:
        while True:
            file.write(bytes(1 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
