from gangline.processors.exits import only_part_of_a_stop
from tests.support.rig import Rig, exited, running, spec, tally


def test_a_step_waits_only_while_all_that_it_has_is_some_exits_of_a_stopping_gang():
    rig = Rig(4)
    rig.step(rig.submit(spec(replicas=3)))
    exits = [rig.says(f"n{rank}", exited(f"1.0.{rank}", 143)) for rank in range(3)]
    assert not only_part_of_a_stop(rig.state, exits[:1])  # nobody told it to stop
    rig.step(rig.says("n0", running("1.0.0"), faults=[tally(0)]))
    assert only_part_of_a_stop(rig.state, exits[:1])
    assert only_part_of_a_stop(rig.state, exits[:2])
    assert not only_part_of_a_stop(rig.state, exits)
    assert not only_part_of_a_stop(rig.state, [])
    assert not only_part_of_a_stop(rig.state, [exits[0], rig.submit(spec())])
    assert not only_part_of_a_stop(rig.state, [exits[0], rig.says("n3", faults=[tally(1)])])
