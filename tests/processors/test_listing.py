import asyncio
import contextlib
import random
from types import SimpleNamespace

import pytest

from gangline.core.rows import job_rows
from gangline.processors import finding, views
from gangline.processors.listing import JobFilter
from gangline.processors.store import Store
from gangline.sim.torture.workloads import random_related_workload
from gangline.wire.journal import Cursor
from tests.support.story import Story


@pytest.mark.parametrize("seed", range(6))
def test_pages_hold_each_wanted_job_once_however_they_are_cut(tmp_path, monkeypatch, seed):
    rng, pools, rows = random.Random(seed), [], []
    for pool in range(2):
        story = Story(random_related_workload(2 * seed + pool)).run("8m")
        rows += [(pool, row) for row in story.jobs()]
        store = Store(tmp_path / str(pool), keep_finished=True)
        store.save(story.state, Cursor())
        pools.append(
            SimpleNamespace(state=story.state, store=store, partition=pool, cursor=Cursor())
        )
    monkeypatch.setattr(finding, "BLOCK", [1, 3, 8, 1000][seed % 4])
    tables, states = views.Views(None, pools, tmp_path), [each.state for each in pools]
    for _ in range(30):
        monkeypatch.setattr(finding, "LONGEST_PAGE_S", rng.choice([0, 5]))
        _, some = rng.choice(rows)
        user, search = rng.choice([None, some.user]), rng.choice([None, "1", some.name[-2:]])
        wanted = frozenset(rng.sample(sorted(JobFilter().states), rng.choice([1, 4, 9])))
        listed, before = [], []
        while before is not None:
            asked = tables.list_jobs(
                JobFilter(wanted, user, search=search), rng.randint(1, 5), before
            )
            page, before = asyncio.run(asked)
            listed += [(states.index(state), job_rows(state)(job).id) for state, job in page]
        assert sorted(listed) == sorted(
            (pool, row.id)
            for pool, row in rows
            if row.state in wanted
            and user in (None, row.user)
            and (search or "") in row.name
            and not row.member_of
        )
    for each in pools:
        each.store.close()


def test_a_job_that_ends_while_its_page_is_filled_is_listed_once(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "BLOCK", 1)
    story = Story("""
    nodes: [{name: n, count: 1, devices: 8}]
    jobs: [{name: a, runs_for: 5m}, {name: b, runs_for: 1h}, {name: c, runs_for: 1h}]
    until: 2h
    """).run("1m")
    with contextlib.closing(Store(tmp_path, keep_finished=True)) as store:
        finder = finding.Finder(SimpleNamespace(state=story.state, store=store))

        async def end_one():
            store.save(story.run("10m").state, Cursor())

        async def both():
            return await asyncio.gather(finder.page(JobFilter(), 10, 100), end_one())

        (jobs, rest), _ = asyncio.run(both())
    assert [(job.spec.name, job.outcome) for job in jobs] == [
        ("c", None),
        ("b", None),
        ("a", "succeeded"),
    ]
    assert rest == 0
