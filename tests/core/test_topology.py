import pytest
from msgspec.structs import replace

from gangline.model.nodes import Device
from tests.support.rig import OFFER, Rig, beat, running, spec, tally
from tests.support.story import Story


def place(product, size, count, *busy, replicas=1, faulty=(), within_ring=False):
    """One node for each list of busy devices. Returns each replica's node number and devices."""
    rig = Rig()
    offer = replace(
        OFFER, devices=[Device(n) for n in range(size)], labels={"accelerator-type": product}
    )
    for number, taken in enumerate(busy or [[]]):
        faults = [tally(device) for node, device in faulty if node == number]
        rig.step(rig.report(beat(str(number), running("other", taken), offer=offer), faults=faults))
    job = spec(replicas=replicas, devices=count)
    role = job.roles[0]
    role = replace(role, rules=replace(role.rules, within_ring=within_ring))
    commands = rig.step(rig.submit(replace(job, roles=[role])))
    return [
        (int(node), each.devices)
        for node, sent in commands.items()
        for each in sent.start[0].launches
    ]


def ring_with(free):
    """Busy devices that leave ring 0 with so many free, and ring 1 with none."""
    return [*range(free, 8)]


@pytest.mark.parametrize(("count", "order"), [(1, [1, 3, 2, 4]), (2, [2, 4, 3]), (4, [4])])
def test_910_prefers_rings_in_the_published_order(count, order):
    for place_in_order, best in enumerate(order):
        worse = order[place_in_order + 1 :]
        assert place("module", 8, count, *map(ring_with, [*worse, best])) == [
            (len(worse), list(range(count)))
        ]
        for other in worse:  # and between the two rings of one node
            busy = [*range(other, 4), *range(4 + best, 8)]
            assert place("module", 8, count, busy) == [(0, list(range(4, 4 + count)))]


def test_910_puts_healthy_chips_before_ring_order_and_fewest_free_after_it():
    assert place("module", 8, 1, [0, 1], [], faulty=[(0, 2)])[0][0] == 1
    assert place("module", 8, 1, [0, 1, 2], [0, 1, 2, 4])[0][0] == 1


def test_910_keeps_up_to_four_in_one_ring_and_ties_go_to_the_lower():
    assert place("module", 8, 4, [0, 7]) == []
    assert place("module", 8, 2, [0, 1, 4, 5]) == [(0, [2, 3])]
    assert place("module", 8, 8) == [(0, list(range(8)))]


@pytest.mark.parametrize(
    ("product", "size", "alone", "in_a_gang"),
    [
        ("module", 8, [1, 2, 4, 8], None),
        ("half", 4, [1, 2, 4], None),
        ("card-910-2", 8, range(1, 9), None),
        ("module-910b-8", 8, range(1, 9), None),
        ("chip8-node16", 16, [*range(1, 9), 10, 12, 14, 16], None),
        ("module-a3-16", 16, [1, *range(2, 17, 2)], range(2, 17, 2)),
        ("module-a3-16-super-pod", 16, [1, *range(2, 17, 2)], [16]),
        ("module-a3-8-super-pod", 8, [1, 2, 4, 6, 8], [8]),
        ("300i", 12, range(1, 13), None),
        ("300i-duo", 8, range(1, 9), None),
        ("atlas-350", 8, range(1, 9), None),
        ("atlas-850", 8, [1, 2, 4, 8], None),
        ("atlas-850-super-pod", 8, [1, 2, 4, 8], [8]),
        ("atlas-950", 8, range(1, 9), None),
        ("atlas-950-super-pod", 8, range(1, 9), [8]),
    ],
)
def test_each_product_takes_its_legal_counts_and_no_other(product, size, alone, in_a_gang):
    counts = range(1, size + 1)
    assert [n for n in counts if place(product, size, n)] == list(alone)
    assert [n for n in counts if place(product, size, n, [], [], replicas=2)] == list(
        in_a_gang or alone
    )


@pytest.mark.parametrize(("product", "size"), [("module-910b-8", 8), ("half", 4), ("card", 8)])
def test_a_mesh_goes_by_most_healthy_then_fewest_free_then_lowest_ids(product, size):
    assert place(product, size, 2, [], [1], [1], faulty=[(2, 3)]) == [(1, [0, 2])]


def test_910b_x16_takes_the_tightest_ring_or_half_of_each():
    product = "module-910b-16"
    assert place(product, 16, 3, [8, 9, 10, 11]) == [(0, [12, 13, 14])]
    assert place(product, 16, 3, [0], [0, 1, 2, 3, 4])[0][0] == 1
    assert place(product, 16, 6, [0, 1, 2, 8, 9, 10]) == []
    assert place(product, 16, 10, [0, 9]) == [(0, [2, 3, 4, 5, 6, 10, 11, 12, 13, 14])]
    unpaired = [0, 1, 10, 11]
    assert place(product, 16, 10, unpaired) == []
    assert place(product, 16, 10, unpaired, unpaired, replicas=2)[0] == (
        0,
        [2, 3, 4, 5, 6, 8, 9, 12, 13, 14],
    )


def test_a3_takes_whole_cards_and_one_die_prefers_a_half_used_card():
    product = "module-a3-16"
    assert place(product, 16, 4, [0, 5]) == [(0, [2, 3, 6, 7])]
    assert place(product, 16, 1, [6]) == [(0, [7])]
    assert place(product, 16, 2, list(range(0, 16, 2))) == []
    assert place(product, 16, 2, [], [0, 1])[0][0] == 1


def test_300i_keeps_to_one_card_only_if_asked():
    scattered = [0, 1, 4, 5]
    assert place("300i", 8, 3, scattered) == [(0, [2, 3, 6])]
    assert place("300i", 8, 3, scattered, within_ring=True) == []
    assert place("300i", 8, 5, within_ring=True) == []


def test_a_new_product_needs_only_data_and_an_illegal_count_is_explained():
    story = Story("""
        nodes: [{name: n, devices: 6, model: tri}]
        policy: {products: {tri: {ring: 3, counts: [2, 3, 6]}}}
        jobs: [{name: a, devices: 2}, {name: b, devices: 2}, {name: odd, devices: 4}]
    """).run()
    assert story.placement("a") + story.placement("b") == [("n", [0, 1]), ("n", [3, 4])]
    assert "4 is not a legal device count" in story.job("odd").reason


RACKS = """
    nodes:
      - {name: a, count: 2, labels: {rack: r1, super-pod: p1}}
      - {name: d, count: 3, labels: {rack: r2, super-pod: p1}}
      - {name: b, count: 4, labels: {rack: r3, super-pod: p2}}
      - {name: c, count: 6, labels: {rack: r4, super-pod: p3}}
      - {name: z}
"""


def racks_of(keys, more=""):
    story = Story(f"{RACKS}    jobs: [{{name: j, devices: 8, {keys}}}]\n    {more}").run()
    return "".join(node[0] for node in story.nodes_of("j"))


@pytest.mark.parametrize(
    ("keys", "racks"),
    [
        ("replicas: 3, topology: {required: rack}", "ddd"),
        ("replicas: 5, topology: {required: rack}", "ccccc"),
        ("replicas: 7, topology: {required: rack}", ""),
        ("replicas: 5, topology: {required: super-pod}", "aaddd"),
        ("replicas: 5, topology: {preferred: rack}, exclude_nodes: [c-0, c-1]", "aaddd"),
        ("replicas: 9, topology: {preferred: rack}", "bbbcccccc"),
        ("replicas: 8, min_replicas: 2, topology: {required: rack}", "cccccc"),
        ("roles: {master: , worker: {replicas: 3}}, topology: {required: rack}", "bbbb"),
        ("replicas: 15, exclude_nodes: z", "aadddbbbbcccccc"),
    ],
)
def test_a_gang_takes_the_tightest_domain_and_neighbouring_ranks_are_close(keys, racks):
    assert racks_of(keys) == racks


@pytest.mark.parametrize(
    ("keys", "racks"),
    [
        ("replicas: 4, sp_block: 32", "cccc"),
        ("replicas: 12, sp_block: 32", "ccccbbbbaadd"),
        ("replicas: 16, sp_block: 32", ""),
        ("replicas: 14, sp_block: 56, topology: {preferred: super-pod}", "acccccc" + "adddbbb"),
        ("roles: {master: , worker: {replicas: 3}}, sp_block: 16", "bbaa"),
    ],
)
def test_a_block_has_consecutive_ranks_in_one_super_pod_and_spares_are_used_last(keys, racks):
    assert racks_of(keys) == racks


def test_a_replacement_stays_in_its_blocks_super_pod():
    keys = "replicas: 4, sp_block: 32, restart: replica"
    assert racks_of(keys, "events: [{at: 1m, drain: {node: c-1}}]") == "cccc"
