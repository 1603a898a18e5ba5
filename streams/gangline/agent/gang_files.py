"""The files that tell a replica of its gang."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Self

import msgspec

from gangline.agent import rendezvous
from gangline.agent.launching import folders
from gangline.agent.launching.order import GANG_FILE
from gangline.model.commands import Start
from gangline.model.rendezvous import Member


class GangFiles(contextlib.ExitStack):
    """While it is open, each gang is written once, and its replicas get hard links."""

    def __enter__(self) -> Self:
        self._written: dict[tuple[str, int], Path] = {}
        return self

    def put(self, home: Path, start: Start, members: list[Member]) -> None:
        """A reader sees each file whole, old or new."""
        if (key := (start.job, start.attempt)) not in self._written:
            self._written[key] = self._write(home.parent, start, members)
        with folders.info(home) as info:
            for file in self._written[key].iterdir():
                draft = f".{file.name}.{os.urandom(4).hex()}"
                os.link(file, draft, dst_dir_fd=info)
                os.replace(draft, file.name, src_dir_fd=info, dst_dir_fd=info)

    def _write(self, beside: Path, start: Start, members: list[Member]) -> Path:
        texts = {
            GANG_FILE: msgspec.json.encode(members),
            rendezvous.RANK_TABLE: rendezvous.rank_table(start, members),
        }
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix=".gang-", dir=beside)))
        for name, text in texts.items():
            if text is not None:
                (folder / name).write_bytes(text)
                (folder / name).chmod(0o444)
        return folder
