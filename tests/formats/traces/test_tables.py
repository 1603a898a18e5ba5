"""Tables as people save them."""

import pytest

from gangline.formats.traces import bounds

PLAIN = "job_id,arrival_s,duration_s,gpu_count\na,0,1234.5,8\nb,30,7,1\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n  \n,,,\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ";").replace("1234.5", "1.234,5"),
        PLAIN.replace(",", ";").replace("1234.5", "1\u00a0234,5"),
        PLAIN.replace("1234.5", '"1,234.5"'),
        PLAIN.replace("1234.5", "20m34.5s").replace("30", "00:00:30"),
        "Jobs of March; by team\nExported,today\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN + "Total,30,1241.5,9\n",
        PLAIN.replace("b,", "job_id,arrival_s,duration_s,gpu_count\nb,"),
        'GPU Count,Duration (s),Note,Arrival (ms),Job ID\n1,7,"x,\ny",3e4,b\n8.0,1234.5,,0,a',
    ],
)
def test_the_same_table_saved_another_way(read, text):
    jobs = [(j.spec.name, j.at_ms, j.runs_for_ms, j.spec.total_devices) for j in read(text).jobs]
    assert jobs == [("a", 0, 1_234_500, 8), ("b", 30_000, 7000, 1)]


def submitted(*moments):
    return "submit;duration_s;gpus\n" + "".join(f"{moment};1;1\n" for moment in moments)


@pytest.mark.parametrize(
    "moments",
    [
        ("2024-01-31T00:30:00", "2024-02-01 13:30:00"),
        ("2024-01-31T02:30:00+02:00", "2024-02-01T13:30:00Z"),
        ("31/01/2024 00:30", "01/02/2024 13:30"),
        ("1/31/2024 12:30:00 AM", "2/1/2024 1:30:00 PM"),
        ("31.01.2024 0:30", "01.02.2024 13:30"),
        ("2024/01/31 00:30:00 UTC", "2024/2/1 13:30:00 UTC"),
        ("31 Jan 2024 00:30", "February 1, 2024 13:30"),
        ("1706661000", "1706794200"),
    ],
)
def test_spellings_of_dates(read, moments):
    assert [job.at_ms for job in read(submitted(*moments)).jobs] == [0, 37 * 3_600_000]


def test_spreadsheet_days_are_read_once_their_unit_is_given(read):
    workload = read(submitted("45322,25", "45323,5"), columns={"arrival": "submit:d"})
    assert [job.at_ms for job in workload.jobs] == [0, 30 * 3_600_000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (submitted("01/02/2024", "03/02/2024"), "trace:2: submit: '01/02/2024' may have the day"),
        (submitted("2024-01-31", "2024-02-30"), "trace:3: submit: '2024-02-30' is not a date"),
        (submitted("1/2/24 10:00"), "trace:2: submit: '1/2/24 10:00' is not a date"),
        (submitted("45322.25"), "trace:2: submit: '45322.25' looks like a spreadsheet's count"),
        (submitted("20240131"), "trace:2: submit: '20240131' looks like a date without"),
        (submitted("1706661000000"), "trace:2: submit: '1706661000000' looks like milliseconds"),
        (submitted("5", "1.234"), "trace:3: submit: '1.234' may hold a decimal mark or a"),
        (PLAIN + 'c,0,"1,234",1\n' + "d,0\n", "trace:5: the header has 4 fields and this line 2"),
        (PLAIN + "c,0,1,5,1\n", "trace:4: the header has 4 fields and this line 5"),
        (PLAIN + '"c,0,1,1\nd,0,1,1\n', "trace:4: a quote is misplaced"),
        ("arrival,duration_s,duration_h,gpus\n", "trace:1: duration: columns 'duration_s' and"),
        (PLAIN.encode("utf-16"), "trace: is not UTF-8 text"),
        (" \n", "trace: is empty"),
    ],
)
def test_refusals_name_the_line_and_cause(refusal, text, message):
    assert refusal(text).startswith(message)


def test_the_list_of_problems_is_capped(refusal):
    lines = refusal(PLAIN + "".join(f"c,0,1,x{n}\n" for n in range(500))).splitlines()
    assert lines[0] == "trace:4: gpu_count: 'x0' is not a number"
    assert lines[bounds.PROBLEMS_SHOWN :] == ["trace: more problems follow; these come first"]


@pytest.mark.parametrize(("bound", "message"), [("ROWS", "1 rows"), ("TABLE_BYTES", "0 MiB")])
def test_a_table_past_a_bound(refusal, monkeypatch, bound, message):
    monkeypatch.setattr(bounds, bound, 1)
    assert refusal(PLAIN).endswith(f"the limit of {message}")
