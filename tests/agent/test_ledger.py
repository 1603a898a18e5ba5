from gangline.agent.ledger import Ledger
from gangline.model.commands import Command, Launch, Start, Stop
from gangline.model.programs import Program
from tests.support.rig import OFFER


def start(*launches):
    each = [Launch(launch, 0, []) for launch in launches]
    return [Start("1", "a", 0, "main", 1, each, Program(["x"]), 20_000, 30_000)]


def command(sequence, boot="boot", pool=0, **parts):
    return Command("n", boot, pool, sequence, 1, **parts)


def in_step():
    return Ledger("n", "boot", 0, wants_resync=False)


def test_a_command_delivered_again_is_not_obeyed_again():
    ledger, first = in_step(), command(1, start=start("a"))
    ledger.apply(first)
    ledger.held["a"].ended(0)
    ledger.apply(command(2, forget=["a"]))
    ledger.apply(first)
    assert (ledger.held, ledger.last_command) == ({}, 2)


def test_commands_for_another_boot_or_pool_are_ignored():
    ledger = in_step()
    ledger.apply(command(1, boot="earlier", start=start("a")))
    ledger.apply(command(1, pool=1, start=start("b")))
    assert ledger == in_step()


def test_after_a_gap_only_a_resync_is_obeyed():
    ledger = in_step()
    ledger.apply(command(1, start=start("kept", "dropped", "ended")))
    ledger.held["ended"].ended(1)
    ledger.apply(command(3, start=start("early")))
    assert (ledger.heartbeat("s", OFFER, None).wants_resync, "early" in ledger.held) == (
        True,
        False,
    )
    ledger.apply(command(9, resync=True, start=start("kept", "new")))
    assert {key: held.stop_grace_ms for key, held in ledger.held.items()} == {
        "kept": None,
        "dropped": 0,
        "new": None,
    }
    assert (ledger.last_command, ledger.wants_resync) == (9, False)


def test_a_stop_can_be_hastened_but_not_put_off():
    ledger = in_step()
    ledger.apply(command(1, start=start("a"), stop=[Stop("a", 500)]))
    ledger.apply(command(2, stop=[Stop("a", 0)]))
    ledger.apply(command(3, stop=[Stop("a", 9000)]))
    assert ledger.held["a"].stop_grace_ms == 0


def test_the_counter_rises_only_with_news_and_an_exit_is_repeated():
    ledger = in_step()
    ledger.apply(command(1, start=start("a")))
    ledger.held["a"].ended(3)
    first = ledger.heartbeat("s", OFFER, None)
    assert ledger.heartbeat("s", OFFER, first) is first
    assert first.replicas[0].exit_code == 3
    ledger.apply(command(2, forget=["a"]))
    second = ledger.heartbeat("s", OFFER, first)
    assert (second.counter, second.replicas) == (first.counter + 1, [])


def test_a_node_told_to_shut_down_leaves_once_its_replicas_have_stopped():
    ledger = in_step()
    ledger.apply(command(1, start=start("a")))
    ledger.apply(command(2, shut_down="old"))
    assert not ledger.heartbeat("s", OFFER, None).leaving
    ledger.held["a"].ended(143)
    last = ledger.heartbeat("s", OFFER, None)
    assert (last.leaving, last.replicas[0].state) == (True, "aborted")
