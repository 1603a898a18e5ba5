from gangline.agent.ledger import Held
from gangline.model import workload as w
from gangline.model.commands import Launch, Start
from gangline.model.jobs import JobSpec, Restart, Role
from gangline.sim.agenda import Agenda
from gangline.sim.runs import KILLED, Process, Run


def test_a_superseded_replica_that_starts_late_does_not_displace_its_successor():
    spec = JobSpec("a", [Role("main", w.SIMULATED)], restart=Restart.REPLICA)
    run, exits = Run(Agenda(), w.SimJob(spec, runs_for_ms=1000)), []

    def launch(attempt):
        start = Start("1", "a", attempt, "main", 1, [], w.SIMULATED, 0, 0)
        held = Held(start, Launch(f"1.{attempt}.0", 0, []), None)
        run.launched(process := Process(run, held, lambda _, code: exits.append((attempt, code))))
        return process

    launch(1)
    run.stop(launch(0), KILLED)
    run.finish()
    assert exits == [(1, 0)]
