import grp
import os
import pwd

import pytest

from gangline.api.caller import Caller
from gangline.api.http import Failure
from gangline.formats.policy import amend_policy, policy_document
from gangline.model.access import Clearance, Grant, covers, is_live
from gangline.model.base import Refused
from gangline.model.policy import Policy

ME = pwd.getpwuid(os.getuid())
QUEUES = {
    "open": {},
    "lab": {
        "users": "ann, ben",
        "queues": {"vision": {}, "secret": {"users": ["cat"]}, "shut": {"users": []}},
    },
    "staff": {"groups": [grp.getgrgid(ME.pw_gid).gr_name], "queues": {"night": {}}},
    "far": {"pool": 1, "users": ["ann"]},
}


def policy(queues=QUEUES):
    return amend_policy(Policy(), [("policy", {"queues": queues})])


def usable(user, clearance=Clearance.USER):
    names, found = (
        ["default", "open", "lab", "vision", "lab.secret", "shut", "night", "far", "pool-1"],
        [],
    )
    for name in names:
        try:
            Caller(user, clearance).must_use_queues(policy(), [name])
            found.append(name)
        except Failure as failure:
            assert failure.status == 403
    return " ".join(found)


@pytest.mark.parametrize(
    ("user", "queues"),
    [
        ("ann", "default open lab vision far pool-1"),
        ("ben", "default open lab vision"),
        ("cat", "default open lab.secret"),
        ("no-such-account", "default open"),
        (ME.pw_name, "default open night"),
    ],
)
def test_the_nearest_queue_that_names_anyone_decides(user, queues):
    assert usable(user) == queues


def test_an_administrator_may_use_every_queue():
    assert "shut" in usable("dan", Clearance.ADMIN)


def test_rights_survive_showing_and_applying_a_policy():
    assert amend_policy(Policy(), [("shown", policy_document(policy()))]) == policy()


def test_a_wildcard_is_refused_and_not_taken_for_a_name():
    with pytest.raises(Refused, match=r"queues\.a\.users"):
        policy({"a": {"users": "*"}})


def test_each_role_covers_only_itself_and_those_below():
    covered = {
        held.value: [needed.value for needed in Clearance if covers(held, needed)]
        for held in Clearance
    }
    assert covered == {
        "viewer": ["viewer"],
        "user": ["viewer", "user"],
        "admin": ["viewer", "user", "admin"],
        "join": ["join"],
        "host": ["host"],
    }


def test_a_token_ends_with_its_parent_but_a_host_outlives_its_join_token():
    rows = [
        ("first", Clearance.USER, 100, None),
        ("child", Clearance.USER, None, "first"),
        ("grandchild", Clearance.USER, None, "child"),
        ("orphan", Clearance.USER, None, "revoked"),
        ("loop", Clearance.USER, None, "loop"),
        ("host", Clearance.HOST, None, "revoked"),
    ]
    grants = {
        name: Grant(name, "ann", clearance, "digest", expires, parent=parent)
        for name, clearance, expires, parent in rows
    }
    assert [name for name in grants if is_live(grants, name, 99)] == [
        "first",
        "child",
        "grandchild",
        "host",
    ]
    assert [name for name in grants if is_live(grants, name, 100)] == ["host"]
