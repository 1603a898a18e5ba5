from gangline.agent.ledger import Ledger
from gangline.client.orders import NewPeers, Orders, RepairDevices, Saved, StopReplica
from gangline.model.commands import Command, Launch, Repair, Start, Stop
from gangline.model.programs import Program
from gangline.model.rendezvous import Member

MEMBERS = [Member("n", "10.0.0.1", [0])]


class Desk:
    def __init__(self):
        self.ledger = Ledger("n", "boot", 0, wants_resync=False)
        self.orders = Orders(Saved(self.ledger))

    def tell(self, **fields):
        self.ledger.apply(Command("n", "boot", 0, self.ledger.last_command + 1, 1, **fields))
        self.orders.settle()
        return list(iter(self.orders.take, None))


def start(*launches, attempt=0, **gang):
    each = [Launch(name, 0, []) for name in launches]
    gang = gang or {"members": MEMBERS}
    return [Start("1", "job", attempt, "main", 1, each, Program(["x"]), 0, 0, **gang)]


def test_each_order_is_given_once_and_stops_come_first():
    desk = Desk()
    assert len(desk.tell(start=start("a"))) == 1
    assert desk.tell(start=start("a"), resync=True) == []
    first, second = desk.tell(start=start("b"), stop=[Stop("a", 500)])
    assert (type(first), second.launch.id) == (StopReplica, "b")
    assert desk.tell(stop=[Stop("a", 900)]) == []
    assert [each.grace_ms for each in desk.tell(stop=[Stop("a", 0)])] == [0]
    repair = Repair("r", False, [1])
    assert desk.tell(repair=repair) == [RepairDevices("r", [1], False)]
    assert desk.tell(repair=repair) == []


def test_a_survivor_is_told_its_new_peers():
    desk = Desk()
    (order,) = desk.tell(start=start("a"))
    assert desk.tell(start=start(attempt=1)) == [NewPeers(order.launch, 1, MEMBERS)]


def test_a_start_waits_for_its_gang_and_is_aborted_if_that_has_expired():
    desk = Desk()
    assert desk.tell(start=start("a", gang_offset=0) + start("b", gang_offset=7)) == []
    assert desk.orders.wanted_gangs() == {0, 7}
    desk.orders.gangs |= {0: MEMBERS, 7: None}
    assert [(each.launch.id, each.members) for each in desk.tell()] == [("a", MEMBERS)]
    assert desk.ledger.held["b"].status.state == "aborted"
    assert (desk.orders.wanted_gangs(), desk.orders.gangs) == (set(), {})


def test_a_node_that_is_shut_down_leaves_only_once_its_program_has_stopped_everything():
    desk = Desk()
    desk.tell(start=start("a"))
    assert [type(each) for each in desk.tell(shut_down="retired")] == [StopReplica]
    assert not desk.ledger.may_leave
