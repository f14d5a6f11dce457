"""Columns of `name=value` folders compare as the numbers or dates that they spell."""

import datetime as dt
import operator
import random
import shutil
from decimal import Decimal

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cluster import Cluster
from support.program import Rap, parse_rows
from support.stored_catalog import LAKE, STORED, lake_folder, set_times
from support.stubs import pb, services

NULL = "__HIVE_DEFAULT_PARTITION__"
OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def date(text):
    return dt.date(*map(int, text.split("-")))


# The folders' values, how they compare, and other literals.
KINDS = {
    "hours": ([str(n) for n in range(13)], Decimal, ["09", "9.5", "-1", "100", "1e1"]),
    "padded": (["01", "02", "06", "10", "12"], Decimal, ["6", "7", "006", "0", "13"]),
    "decimals": (
        ["-10", "-2.5", "-0.25", "0.0", "1.0E-4", "1.50", "2", "10.25"],
        Decimal,
        ["1.5", "0", "-3"],
    ),
    "dates": (
        ["2024-12-31", "2025-1-2", "2025-1-10", "2025-2-1", "2025-10-1"],
        date,
        ["2025-01-10", "2025-03-01"],
    ),
    "timestamps": (
        ["2025-01-09 23:00:00", "2025-01-10 00:00:00", "2025-01-10 09:30:00", "2025-01-10 09:30:00.5"],
        dt.datetime.fromisoformat,
        ["2025-01-10", "2025-01-10T09:30", "2025-01-10T09:00:00"],
    ),
}


def write(rap, folder, **columns):
    path = rap.folder / "lake" / folder / "part.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table(columns), path)


def column(rap, name, *args):
    return [row[name] for row in rap.rows(*args)]


def paged(stub, method, request):
    rows = []
    while True:
        reply = getattr(stub, method)(request)
        rows += parse_rows(reply.json.encode())
        if not reply.next_cursor:
            return rows
        request.cursor = reply.next_cursor


@pytest.fixture(scope="module")
def lakes(module_rap):
    """For each kind, `f` is the order column of KIND, and in the key of KIND-first and KIND-last."""
    for kind, (values, _, _) in KINDS.items():
        for value in [*values, NULL]:
            write(module_rap, f"{kind}/f={value}", k=["a", "b", "a"], n=[1, 2, 3])
        stored = ["--order-by=f", "--by=f", "--cover=n", "--aggregate=min(f)", "--aggregate=max(f)"]
        module_rap("index", kind, f"lake/{kind}", "--key=k", *stored)
        module_rap("index", f"{kind}-first", f"lake/{kind}", "--key=f", "--key=k")
        module_rap("index", f"{kind}-last", f"lake/{kind}", "--key=k", "--key=f")
    return module_rap


@pytest.fixture(scope="module", params=["serve", "cluster"])
def stub(request, lakes):
    if request.param == "cluster":
        return Cluster(lakes, shards=2, replicas=1, fetchers=1).lookups
    return services.LookupServiceStub(lakes.serve().channel)


def condition(column, name, *literals):
    op = [*OPERATORS, "IN"].index(name) + pb.OPERATOR_EQUAL
    values = [pb.Scalar(text=literal) for literal in literals]
    return pb.Filter(conditions=[pb.Condition(column=column, op=op, values=values)])


def get(stub, dataset, key, **fields):
    request = pb.GetRequest(dataset=dataset, key=pb.Key(text=key), format=pb.FORMAT_JSON, **fields)
    return paged(stub, "Get", request)


def scan(stub, dataset, low, high, **fields):
    bounds = {name: pb.Key(text=text) for name, text in (("from_key", low), ("to_key", high)) if text}
    return paged(stub, "Range", pb.RangeRequest(dataset=dataset, format=pb.FORMAT_JSON, **bounds, **fields))


@pytest.mark.parametrize("kind", KINDS)
def test_filters_keys_and_orders_go_by_value(stub, kind):
    values, value_of, others = KINDS[kind]
    for descending in (False, True):
        want = [value for value in values[:: -1 if descending else 1] for _ in range(2)] + [None, None]
        assert [row["f"] for row in get(stub, kind, "a", descending=descending, limit=3)] == want
    for literal in [*values[1::3], *others]:
        for name, passes in OPERATORS.items():
            want = [value for value in values if passes(value_of(value), value_of(literal))]
            assert [row["f"] for row in get(stub, kind, "b", filter=condition("f", name, literal))] == want
        same = [value for value in values if value_of(value) == value_of(literal)]
        assert [row["f"] for row in get(stub, kind, literal, by="f")] == same * 3
        assert [row["f"] for row in get(stub, f"{kind}-last", f'["b", "{literal}"]')] == same
    listed = [value for value in values if value_of(value) in map(value_of, others)]
    assert [row["f"] for row in get(stub, kind, "b", filter=condition("f", "IN", *others, "x"))] == listed


@pytest.mark.parametrize("kind", KINDS)
def test_ranges_go_by_value_in_any_part_of_a_key(stub, kind):
    values, value_of, others = KINDS[kind]
    rng = random.Random(kind)
    for _ in range(12):
        low, high = sorted(rng.sample(values + others, 2), key=value_of)
        descending = rng.random() < 0.5
        step, options = -1 if descending else 1, {"descending": descending, "limit": rng.choice([2, 100])}
        inside = [value for value in values if value_of(low) <= value_of(value) < value_of(high)]
        rows = scan(stub, kind, low, high, by="f", **options)
        assert [row["f"] for row in rows] == [value for value in inside for _ in range(3)][::step]
        rows = scan(stub, f"{kind}-first", f'["{low}"]', f'["{high}"]', **options)
        assert [(row["f"], row["k"]) for row in rows] == [(f, k) for f in inside for k in "aab"][::step]
        rows = scan(stub, f"{kind}-last", f'["a", "{low}"]', f'["b", "{high}"]', **options)
        want = [("a", f) for f in values if value_of(f) >= value_of(low) for _ in range(2)]
        want += [("b", f) for f in values if value_of(f) < value_of(high)]
        assert [(row["k"], row["f"]) for row in rows] == want[::step]


@pytest.mark.parametrize("kind", KINDS)
def test_aggregates_go_by_value(lakes, kind):
    values, value_of, _ = KINDS[kind]
    for where in ([], ["--where", "n > 1"]):
        assert lakes.rows("aggregate", kind, "a", *where) == [
            {"k": "a", "min(f)": values[0], "max(f)": values[-1]}
        ]
    (row,) = lakes.rows("aggregate", kind, "b", "--aggregate", "count_by(f)")
    assert list(row["count_by(f)"]) == values
    if value_of is Decimal:
        (row,) = lakes.rows("aggregate", kind, "b", "--aggregate", "sum(f)")
        assert Decimal(str(row["sum(f)"])) == sum(map(Decimal, values))


def test_a_range_over_many_keys_of_each_folder_keeps_its_order(rap):
    hours, users = [2, 9, 10], range(2500)
    for hour in hours:
        write(rap, f"hour={hour}", site=["x"] * 2500 + ["y"], user=[*users, 0])
    rap("index", "first", "lake", "--key=site", "--key=hour", "--key=user")
    rap("index", "last", "lake", "--key=site", "--key=user", "--key=hour")
    keys = sorted(
        [("x", hour, user) for hour in hours for user in users] + [("y", hour, 0) for hour in hours]
    )

    def found(*args):
        return [(row["site"], int(row["hour"]), row["user"]) for row in rap.rows("range", *args)]

    assert found("first", "--from", '["x", 9, 7]') == [key for key in keys if key >= ("x", 9, 7)]
    assert found("first", "--to", '["y", 10]', "--desc") == keys[-2::-1]
    assert found("last") == sorted(keys, key=lambda key: (key[0], key[2], key[1]))


def test_a_range_over_large_entries_keeps_its_order(rap):
    rng = random.Random(0)
    for hour in (2, 9, 10):
        write(rap, f"hour={hour}", blob=[rng.randbytes(2000) for _ in range(900)])
    rap("index", "t", "lake", "--key=hour", "--cover=blob")
    assert column(rap, "hour", "range", "t", "--columns=hour") == ["2"] * 900 + ["9"] * 900 + ["10"] * 900


@pytest.mark.parametrize("form", ["{}-{}", "{}-W{}", "{}_{}"])
def test_unpadded_months_and_weeks_sort_by_time_and_are_never_compared_as_words(rap, form):
    months = [form.format(*month) for month in [(2024, 2), (2024, 9), (2024, 10), (2025, 1)]]
    for month in months[:2]:
        write(rap, f"month={month}", k=["a"])
    rap("index", "t", "lake", "--key=k", "--order-by=month")
    assert "no sure order" in rap.fails("get", "t", "a", "--where", f"month >= '{months[2]}'")
    for month in months[2:]:
        write(rap, f"month={month}", k=["a"])
    rap("index", "t")
    assert column(rap, "month", "get", "t", "a") == months
    assert column(rap, "month", "get", "t", "a", "--limit=2") == months[:2]
    assert column(rap, "month", "get", "t", "a", "--where", f"month = '{months[1]}'") == months[1:2]
    assert "no sure order" in rap.fails("aggregate", "t", "a", "--aggregate=max(month)")


def test_padded_months_compare_as_text(rap):
    for month in ["2024-09", "2024-10", "2025-01"]:
        write(rap, f"month={month}", k=["a"])
    rap("index", "t", "lake", "--key=k")
    assert column(rap, "month", "get", "t", "a", "--where", "month <= '2024-10'") == ["2024-09", "2024-10"]


def test_a_word_among_numbers_stops_their_ordering_until_it_leaves(rap):
    for hour in (2, "06", 10, NULL):
        write(rap, f"hour={hour}", k=["a"])
    rap("index", "t", "lake", "--key=k", "--by=hour", "--order-by=hour", "--aggregate=max(hour)")

    def check_numbers():
        done = rap("get", "t", "a", "--where", "hour >= 6")
        assert [row["hour"] for row in parse_rows(done.stdout)] == ["06", "10"] and not done.stderr
        assert column(rap, "hour", "get", "t", "--by=hour", "6", "late") == ["06"]
        assert column(rap, "max(hour)", "aggregate", "t", "a") == ["10"]
        assert "all numbers" in rap.fails("get", "t", "a", "--where", "hour >= late")

    check_numbers()
    for stray in ("late", "6"):
        write(rap, f"hour={stray}", k=["a"])
        assert "0 read again" in rap("index", "t").stderr.decode()
        for command in (
            ["get", "t", "a", "--where", "hour >= 6"],
            ["range", "t", "--by=hour", "--from=6"],
            ["aggregate", "t", "a"],
        ):
            assert "--partition-type 'hour=TYPE'" in rap.fails(*command)
        assert column(rap, "hour", "get", "t", "a", "--where", f"hour IN (2.0, {stray})") == [stray]
        assert column(rap, "hour", "get", "t", "--by=hour", "06", stray, "010") == ["06", stray]
        assert column(rap, "count()", "aggregate", "t", "a", "--aggregate=count()") == [5]
        in_order = ["2", "06", "10", "late"] if stray == "late" else ["2", "06", "6", "10"]
        assert column(rap, "hour", "get", "t", "a") == [*in_order, None]
        shutil.rmtree(rap.folder / "lake" / f"hour={stray}")
        rap("index", "t")
        check_numbers()


def test_a_date_folder_takes_every_spelling_of_a_date(rap):
    for day in ("2025-05-31", "2025-06-01", "2025-06-02"):
        write(rap, f"day={day}", k=["a"])
    rap("index", "t", "lake", "--key=k")
    for where, count in [("= 2025/6/1", 1), ("= 20250601", 1), (">= 2025-06", 2), (">= 2025-06-01 10:00", 1)]:
        assert len(rap.rows("get", "t", "a", "--where", f"day {where}")) == count
    assert "all dates" in rap.fails("get", "t", "a", "--where", "day <= 2025-06")


def test_a_timestamp_folder_takes_every_spelling_of_an_instant(rap):
    for hour in ("00", "09", "10"):
        write(rap, f"at=2025-06-01 {hour}%3A00%3A00", k=["a"])
    rap("index", "t", "lake", "--key=k")
    for test, count in [
        ("= '2025-06-01T11:00+02:00'", 1),
        (">= '2025-06-01T08:30Z'", 2),
        ("<= '2025-06-01'", 1),
    ]:
        assert len(rap.rows("get", "t", "a", "--where", f"at {test}")) == count
        assert len(rap.rows("get", "t", "a", "--sql", f"SELECT at FROM t WHERE at {test}")) == count


def test_text_that_a_file_holds_stays_text(rap):
    write(rap, "code=9", k=["a"])
    write(rap, "code=10", k=["a"], code=["ten"])
    rap("index", "t", "lake", "--key=k")
    assert column(rap, "code", "get", "t", "a", "--where", "code > 9") == ["ten"]


def test_an_rpc_is_refused_what_has_no_order(rap):
    for value in ("007", "7"):
        write(rap, f"agent={value}", k=["a"])
    rap("index", "t", "lake", "--key=k")
    stub = services.LookupServiceStub(rap.serve().channel)
    assert [row["agent"] for row in get(stub, "t", "a", filter=condition("agent", "=", "7"))] == ["7"]
    with pytest.raises(grpc.RpcError, match="no sure order"):
        get(stub, "t", "a", filter=condition("agent", ">", "5"))


def test_a_catalog_of_release_0_1_compares_by_value(tmp_path):
    rap = Rap(tmp_path)
    with lake_folder():
        shutil.copytree(STORED / "0.1" / "lake", LAKE, dirs_exist_ok=True)
        set_times()
        rap.env["RAP_CATALOG"] = str(STORED / "0.1" / "catalog")
        days = column(rap, "day", "get", "plays", "user-1")
        assert set(days) == {"0", "1", "2"}
        assert column(rap, "day", "get", "plays", "user-1", "--where", "day < 10") == days
        assert set(column(rap, "day", "get", "plays", "user-1", "--where", "day = 02")) == {"2"}


@pytest.mark.parametrize(
    ("kind", "folders", "printed"),
    [
        ("int32", ["007", "7", "10"], [7, 7, 10]),
        ("TEXT", ["10", "9"], ["10", "9"]),
        ("decimal(4, 2)", ["-1", "2.5"], ["-1.00", "2.50"]),
        ("boolean", ["false", "True"], [False, True]),
        ("date", ["2025-6-9", "20250610"], ["2025-06-09", "2025-06-10"]),
        (
            "timestamp[Europe/Stockholm]",  # A skipped time, a repeated one, and one with a zone.
            ["2025-03-30 02%3A30", "2025-10-26 02%3A30", "2025-12-01T00%3A00Z"],
            ["2025-03-30T01:30:00Z", "2025-10-26T00:30:00Z", "2025-12-01T00:00:00Z"],
        ),
        ("timestamp[UTC+2]", ["2025-06-01"], ["2025-05-31T22:00:00Z"]),
    ],
)
def test_a_given_type_orders_and_prints_the_values(rap, kind, folders, printed):
    for value in [*folders, NULL]:
        write(rap, f"f={value}", k=["a"])
    rap("index", "t", "lake", "--key=k", "--order-by=f", f"--partition-type=F={kind}")
    assert column(rap, "f", "get", "t", "a") == [*printed, None]
    assert column(rap, "f", "get", "t", "a", "--where", f"f >= {printed[-1]}") == printed[-1:]


@pytest.mark.parametrize("way", ["alone", "job", "server"])
def test_a_type_is_remembered_until_it_is_cleared(rap, way):
    for hour in ("09", "10"):
        write(rap, f"hour={hour}", k=["a"])
    rap("index", "t", "lake", "--key=k")
    server = way == "server" and rap.serve("--allow-source", rap.folder).address

    def index(name, *options):
        extra = {"alone": [], "job": ["--job", name, "--part", "0/1"], "server": ["--server", server]}[way]
        rap("index", "t", *options, *extra)
        return column(rap, "hour", "get", "t", "a")

    assert index("typed", "--partition-type", "hour=int8", "--aggregate", "sum(hour)") == [9, 10]
    write(rap, "hour=11", k=["a"])
    assert index("refreshed") == [9, 10, 11]
    assert column(rap, "sum(hour)", "aggregate", "t", "a") == [30]
    assert index("cleared", "--partition-type=", "--aggregate=") == ["09", "10", "11"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("hour", "expected COL=TYPE"),
        ("hour=number", "`number` is not a type"),
        ("hour=timestamp[Mars/Olympus]", "not a known time zone"),
        ("huor=int32", "hour"),
        ("hour=int8", "hour=300/part.parquet"),
        ("k=int32", "the files have `k` as text"),
    ],
)
def test_a_type_that_cannot_hold_is_refused(rap, given, words):
    write(rap, "hour=300", k=["a"])
    message = rap.fails("index", "t", "lake", "--key=k", "--partition-type", given)
    assert "--partition-type" in message and words in message


def test_codes_that_look_like_months_beside_others_go_by_bytes(rap):
    codes = ["1000-1", "2000-10", "2000-9", "3000-1"]
    for code in codes:
        write(rap, f"code={code}", k=[1])
    rap("index", "t", "lake", "--key", "k", "--order-by", "code")
    assert [row["code"] for row in rap.rows("get", "t", 1, "--where", "code < '2000-9'")] == codes[:2]
