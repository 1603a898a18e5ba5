import json

from gangline.cli.output import show


def test_a_command_that_forgets_to_escape_still_steers_no_terminal(capsys):
    text = "a\x1b[2J\x9b\u202e\r"
    show(text, False, lambda _: f"{text}\nnext")
    assert capsys.readouterr().out == "a\\x1b[2J\\x9b\\u202e\\r\nnext\n"
    show(text, True, str)
    printed = capsys.readouterr().out
    assert (json.loads(printed), printed.strip().isprintable()) == (text, True)
