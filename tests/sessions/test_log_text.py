import random

import pytest

from gangline.agent.sessions.log_file import open_at, pieces
from gangline.cli.log_text import Harmless, Prefixed, last_drawing


def printed(text, data, step):
    parts = [text.feed(data[start : start + step]) for start in range(0, len(data), step)]
    return b"".join(parts) + text.finish()


@pytest.mark.parametrize("step", [1, 2, 3, 100])
@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"\x1b]52;c;aGk=\x07\x1b[2J\x1b[31mred", r"\x1b]52;c;aGk=\x07\x1b[2J\x1b[31mred"),
        (b"\xc2\x9b2J \x9b2J \xe2\x80\xae", r"\x9b2J \x9b2J \u202e"),
        ("\r10%|█ |\r\x1b[K99%\x08\x08\tloß\r\n".encode(), "\r10%|█ |\r\x1b[K99%\x08\x08\tloß\r\n"),
        (b"cut \xe2\x96", r"cut \xe2\x96"),
        (b"cut \x1b[2", r"cut \x1b[2"),
    ],
)
def test_a_terminal_obeys_only_redrawing_however_the_bytes_arrive(written, shown, step):
    assert printed(Harmless(), written, step).decode() == shown


@pytest.mark.parametrize("step", [1, 100])
def test_prefixed_lines_are_exact_in_a_pipe_and_cannot_hide_their_rank_on_a_terminal(step):
    written = b"1%\r99%\r\n\n\xff\x1b[2Jend"
    piped = printed(Prefixed("[3] ", terminal=False), written, step)
    assert piped == b"[3] 1%\r99%\r\n[3] \n[3] \xff\x1b[2Jend\n"
    shown = printed(Prefixed("[3] ", terminal=True), written, step)
    assert shown == b"[3] 99%\n[3] \n[3] \\xff\\x1b[2Jend\n"


def test_the_last_drawing_of_a_progress_bar_is_kept():
    assert last_drawing(b"\r1/9\x08\x08\x08\r\x1b[2K9/9\tdone\r   \r") == "9/9     done"


def test_a_tail_is_the_last_lines(tmp_path):
    chance, path = random.Random(1), tmp_path / "log"
    for _ in range(60):
        lines = [b"x" * chance.choice([0, 5, 60_000]) + b"\n" for _ in range(chance.randrange(30))]
        lines += chance.choice([[], [b"unfinished"]])
        path.write_bytes(b"".join(lines))
        count = chance.randrange(35)
        with open_at(str(path), 0, count) as file:
            assert b"".join(pieces(file)) == b"".join(lines[max(0, len(lines) - count) :])
