"""MindCluster's scaling rule for groups of jobs."""

import json
from itertools import pairwise

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft
from gangline.formats.manifests.parts import Findings, Part, Reason
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.jobs import Scaling

_RULE, _GROUP, _KEY = "mind-cluster/scaling-rule", "mind-cluster/group-name", "elastic_scaling.json"
_count = whole(0, limits.ARRAY_MEMBERS)


def take_scaling(draft: Draft) -> None:
    labels = draft.tagged(_RULE)
    if not (name := labels.word(_RULE)):
        return
    group, job_id, found = draft.tag(_GROUP), draft.tag("jobID"), draft.find("ConfigMap", name)
    if not (group and job_id):
        labels.refuse(_RULE, f"needs the labels {_GROUP} and jobID too", Reason.SCALING)
    if found is None:
        cause = f"ConfigMap {name[:100]} is not among the files; give it too"
        labels.refuse(_RULE, cause, Reason.SCALING)
        return
    text = draft.companions.data_of(found).get(_KEY, "")
    stages = _stages(text, f"{found.at('data')}.{_KEY}", draft.top.findings)
    if stages and group and job_id:
        draft.set(scaling=Scaling(f"{job_id}.{name}", group, stages))


def _stages(text: str, path: str, findings: Findings) -> list[dict[str, int]]:
    """Smallest first, which is the reverse of the rule's order."""
    before = len(findings.problems)
    try:
        rule = Part(f.mapping(json.loads(text)), findings, path, Reason.SCALING)
    except (ValueError, RecursionError) as error:
        Part({}, findings, path, Reason.SCALING).refuse("", f"is not a JSON object: {error}")
        return []
    entries = rule.parts("elastic_scaling_list")
    if not entries:
        rule.refuse("elastic_scaling_list", "is required")
    sizes = [
        {
            each.need("group_name"): (
                each.take("group_num", _count, 0),
                each.take("server_num_per_group", _count, 0),
            )
            for each in entry.parts("group_list")
        }
        for entry in entries
    ]
    for entry, (larger, smaller) in zip(entries[1:], pairwise(sizes), strict=True):
        for name, (jobs, servers) in smaller.items():
            if name not in larger or jobs > larger[name][0] or servers > larger[name][1]:
                entry.refuse("", f"{name[:100]} must be in the entry before, and no smaller there")
    if len(findings.problems) > before:
        return []
    return [{name: jobs for name, (jobs, _) in entry.items()} for entry in reversed(sizes)]
