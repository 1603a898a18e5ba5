import random

import pytest

from gangline.model.node_ranges import expand_nodes, fold_nodes


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[08-10]", "gpu08 gpu09 gpu10"),
        ("gpu[9-10].lab", "gpu9.lab gpu10.lab"),
        ("r[1-2]n[1,3-4],login1", "r1n1 r1n3 r1n4 r2n1 r2n3 r2n4 login1"),
        (" a, b\r\nn[1, 2 - 3],a,", "a b n1 n2 n3"),
    ],
)
def test_a_list_gives_its_names(text, names):
    assert expand_nodes(text) == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu[1-4", "do not pair up"),
        ("gpu[[1]]", "do not pair up"),
        ("gpu[]", "no number or range"),
        ("gpu[a-c]", "no number or range"),
        ("gpu[4-1]", "backwards"),
        ("gpu[1-004]", "not padded alike"),
        ("n[1-999999999999]", "more than 100,000"),
        ("a[1-60000],b[1-60000]", "more than 100,000"),
        ("n" * 127 + "[1-10]", "over 128 characters"),
        (" , ", "names no node"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        expand_nodes(text)


def test_names_fold_into_ranges():
    names = ["n10", "n9", "login", "gpu01", "gpu02", "gpu04", "r1n1"]
    assert fold_nodes(names) == "gpu[01-02,04],login,n[9-10],r1n1"


def test_folding_loses_no_name():
    chance = random.Random(1)
    for _ in range(200):
        names = {
            chance.choice(["n", "r1n", ""])
            + str(chance.randrange(105)).zfill(chance.randrange(4))
            + chance.choice(["", ".x"])
            for _ in range(80)
        }
        assert set(expand_nodes(fold_nodes(names))) == names
