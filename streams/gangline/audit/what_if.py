"""Change the policy or the cluster under a recorded workload."""

from msgspec.structs import replace

from gangline.model import workload as w
from gangline.model.policy import Policy


def under_policy(workload: w.Workload, policy: Policy) -> w.Workload:
    happenings = [each for each in workload.happenings if not isinstance(each, w.PolicyChange)]
    return replace(workload, policy=policy, happenings=list(happenings))


def on_cluster(workload: w.Workload, nodes: list[w.SimNode]) -> w.Workload:
    """The new nodes take over the recorded ones' misfortunes: by name, or else in order."""
    recorded = {each.node.name: None for each in workload.happenings if isinstance(each, w.Join)}
    heirs = {node.name: node for node in nodes if node.name in recorded}
    spare = (node for node in nodes if node.name not in recorded)
    heirs |= dict(zip([name for name in recorded if name not in heirs], spare, strict=False))
    happenings: list[w.Happening] = []
    for what in workload.happenings:
        if isinstance(what, w.Reserve | w.Rebook) and (named := what.spec.maintenance):
            if theirs := [heirs[name].name for name in named if name in heirs]:
                happenings.append(replace(what, spec=replace(what.spec, maintenance=theirs)))
        elif not isinstance(what, w.NodeHappening | w.Join):
            happenings.append(what)
        elif not isinstance(what, w.Join) and (heir := heirs.get(what.node)):
            if isinstance(what, w.Fault | w.Reset | w.Release) and what.device and heir.devices:
                what = replace(what, device=what.device % heir.devices)
            happenings.append(replace(what, node=heir.name))
    notes = list(workload.notes)
    if len(nodes) > len(recorded):
        notes.append(f"{len(nodes) - len(recorded)} nodes have no recorded history, and never fail")
    return replace(workload, nodes=nodes, happenings=happenings, notes=notes)
