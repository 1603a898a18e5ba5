import random

from gangline.processors.membership import spread


def test_a_newcomer_takes_nothing_unless_that_evens_the_load():
    assert spread(1, {"a": {}, "b": {0: 7}}) == {"a": [], "b": [0]}
    assert spread(2, {"a": {}, "b": {0: 7, 1: 7}}) == {"a": [1], "b": [0]}


def test_a_decider_that_slept_through_its_dismissal_does_not_get_its_pool_back():
    assert spread(1, {"successor": {0: 9}, "zombie": {0: 7}}) == {"successor": [0], "zombie": []}


def test_every_pool_has_one_decider_and_an_even_spread_stays_as_it_is():
    for draw in map(random.Random, range(200)):
        pools = draw.randint(1, 12)
        claims = {
            f"m{n}": dict.fromkeys(draw.sample(range(pools), draw.randint(0, pools)), n)
            for n in range(draw.randint(1, 5))
        }
        held = spread(pools, claims)
        assert sorted(pool for each in held.values() for pool in each) == list(range(pools))
        assert max(map(len, held.values())) - min(map(len, held.values())) <= 1
        again = spread(pools, {member: dict.fromkeys(each, 1) for member, each in held.items()})
        assert again == {member: sorted(each) for member, each in held.items()}
