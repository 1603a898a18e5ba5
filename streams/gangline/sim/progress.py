"""How much work a job has done, and how much of it a restart loses."""

from gangline.model.jobs import JobSpec


class Progress:
    """Work is in milliseconds at the job's full size."""

    __slots__ = ("_began", "_cost", "_saved", "_size", "_spec", "done", "ran")

    def __init__(self, spec: JobSpec) -> None:
        self._spec = spec
        self.done = self.ran = self._saved = 0
        self._began: int | None = None
        self._cost, self._size = 0, 1

    def resume(self, now: int, attempt: int, size: int) -> None:
        """The whole gang is up."""
        self.roll_back()
        self._began, self._size = now, size
        self._cost = (self._spec.restart_cost_ms or 0) if attempt else 0

    def pause(self, now: int) -> None:
        if self._began is not None:
            self.ran += now - self._began
            self.done += max(now - self._began - self._cost, 0) * self._size // self._spec.replicas
            self._began = None

    def save(self, now: int) -> None:
        """A checkpoint out of turn, which only a gang that is whole can take."""
        if self._began is not None:
            self.pause(now)
            self._saved = self.done

    def roll_back(self) -> None:
        """To the last checkpoint."""
        if interval := self._spec.checkpoint_ms:
            self.done -= (self.done - self._saved) % interval

    def kept(self, now: int, *, whole: bool) -> int:
        """The useful work so far. Unless the job is `whole`, only what a checkpoint holds."""
        self.pause(now)
        if not whole:
            self.roll_back()
        return self.done

    def time_to(self, work: int) -> int:
        """From `resume` until so much work is done."""
        return self._cost - (-max(work - self.done, 0) * self._spec.replicas // self._size)
