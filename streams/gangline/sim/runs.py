"""A simulated job's processes, which make progress only while all of them are up."""

from collections.abc import Callable

from gangline.agent.ledger import Held
from gangline.model.jobs import Restart
from gangline.model.workload import SimJob
from gangline.sim.agenda import AFTERMATH, MACHINES, Agenda, Entry
from gangline.sim.progress import Progress

ERROR, TERMINATED, KILLED, COULD_NOT_START = 1, 143, 137, 127


class Process:
    __slots__ = ("alive", "ending", "held", "on_exit", "run")

    def __init__(self, run: "Run", held: Held, on_exit: Callable[["Process", int], None]) -> None:
        self.run, self.held, self.on_exit = run, held, on_exit
        self.alive, self.ending = True, False

    def exit(self, code: int) -> None:
        if self.alive:
            self.alive = False
            self.on_exit(self, code)


class Run:
    def __init__(self, agenda: Agenda, job: SimJob) -> None:
        self._agenda, self.job = agenda, job
        self.id: str | None = None  # once the core has given it one
        self.unwanted = False  # cancelled before that
        self.progress = Progress(job.spec)
        self.on_resume: Callable[[], None] | None = None
        self.on_end: Callable[[], None] | None = None
        self.elsewhere = 0  # replicas on real nodes of a live cluster
        self._up: dict[int, Process] = {}
        self._attempt = 0
        self._bugs_met = 0
        self._finished = False
        self._next: Entry | None = None

    def launched(self, process: Process) -> None:
        start = process.held.start
        if self._finished and self.job.spec.restart is Restart.REPLICA:
            # It replaces one that finished unheard; its peers are done and will not come again.
            self._agenda.add(self._agenda.now, MACHINES, process.exit, 0)
            return
        successor = self._up.get(process.held.launch.rank)
        if successor and successor.held.start.attempt > start.attempt:
            return  # a node that was cut off read an old start, and will soon be told to kill it
        if start.attempt > self._attempt:
            self._attempt = start.attempt
            self._pause()
            if self.job.spec.restart is Restart.GANG:
                self._up.clear()
            self._up = {rank: each for rank, each in self._up.items() if rank < start.replicas}
        if start.attempt == self._attempt or self.job.spec.restart is Restart.REPLICA:
            self._up[process.held.launch.rank] = process
            if len(self._up) + self.elsewhere == start.replicas:
                self._resume(start.replicas)

    def stop(self, process: Process, code: int = TERMINATED) -> None:
        """However it is asked, a replica takes the job's `stops_in` to go."""
        self._leave(process)
        if not process.ending:
            process.ending = True
            self._agenda.add(self._agenda.now + self.job.stops_in_ms, MACHINES, process.exit, code)

    def broke(self, process: Process) -> None:
        """As in life, its peers exit with errors of their own."""
        if self._leave(process) and self.job.spec.restart is Restart.GANG:
            for peer in list(self._up.values()):
                self.stop(peer, ERROR)

    def crash(self, rank: int, code: int) -> bool:
        """Say whether that replica was running."""
        if (process := self._up.get(rank)) is None:
            return False
        if code:
            self.broke(process)
        process.exit(code)
        return True

    def finish(self) -> None:
        self._pause()
        self._finished = True
        up, self._up = self._up, {}
        for process in up.values():
            process.exit(0)

    def _leave(self, process: Process) -> bool:
        if self._up.get(rank := process.held.launch.rank) is not process:
            return False
        del self._up[rank]
        self._pause()
        return True

    def _pause(self) -> None:
        self.progress.pause(self._agenda.now)
        Agenda.drop(self._next)

    def _resume(self, size: int) -> None:
        job, progress, now = self.job, self.progress, self._agenda.now
        self._pause()
        progress.resume(now, self._attempt, size)
        to_end = None if job.runs_for_ms is None else progress.time_to(job.runs_for_ms)
        if self._bugs_met < len(job.bugs):
            to_bug = job.bugs[self._bugs_met].after_ms - progress.ran
            if to_end is None or to_bug < to_end:
                self._next = self._agenda.add(now + to_bug, AFTERMATH, self._meet_bug)
                return
        if to_end is not None:
            self._next = self._agenda.add(now + to_end, MACHINES, self.finish)
        if self.on_resume:
            self.on_resume()

    def _meet_bug(self) -> None:
        bug = self.job.bugs[self._bugs_met]
        self._bugs_met += 1
        self.crash(min(bug.replica, len(self._up) - 1), bug.exit_code)
