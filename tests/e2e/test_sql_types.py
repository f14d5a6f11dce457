"""Wherever types meet in SQL, the answer is DuckDB's or a refusal."""

import collections
import datetime as dt
import random
from decimal import Decimal

import duckdb
import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.program import parse_rows
from support.stubs import pb, services

START = dt.datetime(2025, 6, 9)
FOLDERS = [("2025-6-9", "2"), ("2025-6-9", "09"), ("2025-6-10", "10"), ("2025-6-11", "23")]


def some_rows(rng, first_id):
    def column(make, kind):
        return pa.array([None if rng.random() < 0.15 else make() for _ in range(6)], kind)

    def moment():
        return START + dt.timedelta(hours=rng.choice([0, 9, 10, 24, 34, 48]))

    times = pa.timestamp("us")
    return pa.table(
        {
            "k": [1] * 6,
            "id": range(first_id, first_id + 6),
            "n": column(lambda: rng.choice([2, 9, 10, 23]), pa.int64()),
            "word": column(lambda: rng.choice(["a", "B", "10", "9", "2025-06-10"]), pa.string()),
            "t1": column(moment, pa.timestamp("ms", "UTC")),
            "t2": column(moment, times),
            "d": column(lambda: moment().date(), pa.date32()),
            "costs": column(lambda: [Decimal(rng.choice([2, 9, 10]))], pa.list_(pa.decimal128(5, 2))),
            "clock": column(lambda: moment().time(), pa.time64("us")),
            "seen": column(
                lambda: {"at": moment(), "cost": Decimal(rng.choice([2, 9, 10]))},
                pa.struct({"at": times, "cost": pa.decimal128(5, 2)}),
            ),
        }
    )


@pytest.fixture(scope="module")
def engines(module_rap):
    """Functions that run SQL on rap and on DuckDB, whose folder columns are typed."""
    rng, tables = random.Random(0), []
    for day, hour in FOLDERS:
        table = some_rows(rng, 6 * len(tables))
        folder = (
            module_rap.folder
            / "lake"
            / f"day={day}"
            / f"hour={hour}"
            / f"tag={hour if hour != '23' else 'x'}"
        )
        folder.mkdir(parents=True)
        pq.write_table(table, folder / "0.parquet")
        tables.append(table.append_column("day", [[day] * 6]).append_column("hour", [[int(hour)] * 6]))
    module_rap("index", "t", "lake", "--key", "k")
    stub = services.LookupServiceStub(module_rap.serve().channel)
    duck = duckdb.connect()
    duck.execute("SET TimeZone = 'UTC'")
    duck.register("source", pa.concat_tables(tables))
    duck.execute("CREATE TABLE t AS SELECT * REPLACE (day::DATE AS day, t1::TIMESTAMP AS t1) FROM source")

    def ours(sql):
        reply = stub.Get(pb.GetRequest(dataset="t", key=pb.Key(text="1"), sql=sql, format=pb.FORMAT_JSON))
        return [tuple(row.values()) for row in parse_rows(reply.json.encode())]

    return ours, lambda sql: duck.sql(sql).fetchall()


Sql = collections.namedtuple("Sql", "ours theirs")


def form(pattern, *parts, theirs=None):
    return Sql(
        pattern.format(*(p.ours for p in parts)), (theirs or pattern).format(*(p.theirs for p in parts))
    )


def same(*texts):
    return [Sql(text, text) for text in texts]


LEAVES = {
    "instant": [*same("t1", "t2", "d", "day"), Sql("(seen ->> 'at')", "seen.at")],
    "number": [*same("n", "hour", "hour"), Sql("json_extract(seen, '$.cost')", "seen.cost")],
    "clock": same("clock"),
    "text": same("word"),
}
LITERALS = {
    "instant": [
        Sql(f"'{text}'", f"'{text}'::TIMESTAMP")
        for text in ("2025-06-10", "2025-6-9", "2025-06-09 10:00:00", "2025-06-10T10:00:00.000", "2025/06/11")
    ],
    "number": [*same("9", "10", "-1", "9.5", "02"), Sql("'10'", "10")],
    "clock": [Sql(f"'{text}'", f"'{text}'::TIME") for text in ("9:00", "10:00:00", "00:00:00.0")],
    "text": same("'a'", "'9'", "'10'", "'2025-6-10'"),
}
# What gives a kind from a value of another: that kind, our form and DuckDB's.
CONVERSIONS = {
    "instant": [
        ("instant", "date({})", "({})::DATE"),
        ("instant", "datetime({}, '+1 hour')", "({} + INTERVAL 1 HOUR)"),
    ],
    "number": [
        ("instant", "(0 + strftime('%H', {}))", "hour({})"),
        ("instant", "(unixepoch({}) / 3600 % 24)", "hour({})"),
        ("number", "({} + 1)", None),
        ("number", "abs({})", None),
    ],
    "clock": [("instant", "time({})", "({})::TIMESTAMP::TIME")],
    "text": [("text", "lower({})", None), ("instant", "strftime('%d', {})", "strftime({}, '%d')")],
}


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def operand(self, kind, depth):
        return self.rng.choice(LITERALS[kind]) if self.rng.random() < 0.4 else self.value(kind, depth)

    def value(self, kind, depth):
        if depth <= 0:
            return self.rng.choice(LEAVES[kind])
        inner, other = self.value(kind, depth - 1), self.operand(kind, depth - 2)
        source, ours, theirs = self.rng.choice(CONVERSIONS[kind])
        return self.rng.choice(
            [
                lambda: form("({})", inner),
                lambda: form("coalesce({}, {})", inner, other),
                lambda: form("nullif({}, {})", inner, other),
                lambda: form("CASE WHEN {} THEN {} ELSE {} END", self.condition(depth - 2), other, inner),
                lambda: form("(SELECT {})", inner),
                lambda: form("(SELECT max(v) FROM (SELECT {} v FROM t WHERE id % 5 = 1))", inner),
                lambda: form(ours, self.value(source, depth - 1), theirs=theirs),
                lambda: form(ours, self.value(source, depth - 1), theirs=theirs),
            ]
        )()

    def condition(self, depth, kind=None, subject=None):
        kind = kind or self.kind()
        a, b, c = subject or self.value(kind, depth), self.operand(kind, depth), self.operand(kind, depth - 1)
        sign = self.rng.choice(["=", "!=", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"])
        return self.rng.choice(
            [
                form(f"{{}} {sign} {{}}", a, b),
                form(f"{{}} {sign} {{}}", b, a),
                form("{} BETWEEN {} AND {}", a, b, c),
                form("{} IN ({}, {})", a, b, c),
                form("{} IN (SELECT {} FROM t WHERE id < 3)", a, self.value(kind, depth - 1)),
                form("CASE {} WHEN {} THEN true ELSE false END", a, b),
            ]
        )

    def kind(self):
        return self.rng.choice(["instant", "instant", "number", "number", "clock", "text"])

    def query(self):
        kind = self.kind()
        a, b = self.value(kind, self.rng.randrange(3)), self.value(kind, self.rng.randrange(2))

        def about(name):
            return self.condition(0, kind, Sql(name, name))

        literal = self.rng.choice(LITERALS[kind])
        both = "SELECT id, {} v FROM t WHERE id % 2 = 0 UNION ALL SELECT id, {} FROM t WHERE id % 2 = 1"
        return self.rng.choice(
            [
                form("SELECT id FROM t WHERE {} ORDER BY id", self.condition(2)),
                form("SELECT id FROM t WHERE {} AND {} ORDER BY id", self.condition(0), self.condition(0)),
                form("SELECT id FROM (SELECT *, {} v FROM t) WHERE {} ORDER BY 1", a, about("v")),
                form("SELECT id FROM (SELECT id, {} v FROM t WHERE v > {}) ORDER BY 1", a, literal),
                form("SELECT id FROM t ORDER BY {} DESC NULLS LAST, id", a),
                form("SELECT min(id), count(*) FROM t GROUP BY {} ORDER BY 1", a),
                form("SELECT count(DISTINCT {}) FROM t", a),
                form("SELECT count(*) FROM (SELECT {} FROM t UNION SELECT {} FROM t)", a, b),
                form(f"WITH u AS ({both}) SELECT id FROM u ORDER BY v NULLS FIRST, id", a, b),
                form(
                    "SELECT id % 3 FROM t GROUP BY 1 HAVING max({}) > min({}) AND min({}) <= {} ORDER BY 1",
                    a,
                    b,
                    a,
                    literal,
                ),
                form(
                    "SELECT rank() OVER (ORDER BY {} NULLS LAST), count(*) OVER (PARTITION BY {}) "
                    "FROM t ORDER BY id",
                    a,
                    b,
                ),
                form(
                    "SELECT id FROM (SELECT *, lag({}) OVER (ORDER BY id) v FROM t) WHERE {} ORDER BY 1",
                    a,
                    about("v"),
                ),
                form(
                    "WITH x AS MATERIALIZED (SELECT {} v FROM t), y AS MATERIALIZED (SELECT {} v FROM t) "
                    "SELECT count(*) FROM x JOIN y ON x.v = y.v",
                    a,
                    b,
                ),
            ]
        )

    def misuse(self):
        """A query that takes a time for a number, or for the other kind of time."""
        kind = self.rng.choice(["instant", "clock"])
        time = self.value(kind, self.rng.randrange(3)).ours
        number = self.value("number", 1).ours
        other = self.value("clock" if kind == "instant" else "instant", 1).ours
        use = self.rng.choice(
            [
                *(f"{{0}} {sign} {number}" for sign in ("+", "-", "*", "/", "%", "&", "=", "<")),
                *(f"{number} - {{0}}", f"{number} IN (1, {{0}})", f"{{0}} >= {other}", "{0} - {0}", "-{0}"),
                *("sum({0})", "round({0})", "CAST({0} AS INT)", "NOT {0}", "printf('%s%d', 1, {0})"),
                *("max(coalesce({0}, 0))", "count(*) OVER (ORDER BY {0} RANGE 5 PRECEDING)"),
            ]
        )
        return self.rng.choice(
            [
                f"SELECT {use.format(time)} FROM t",
                f"SELECT {use.format('u.v')} FROM (SELECT {time} AS v FROM t) u, t",
                f"WITH u(v) AS (SELECT NULL UNION ALL SELECT {time} FROM t) "
                f"SELECT {use.format('[v]')} FROM u, t",
                f"SELECT {use.format('v')} FROM (SELECT * FROM (SELECT *, min({time}) OVER () v FROM t))",
            ]
        )


@pytest.mark.parametrize("seed", range(2))
def test_generated_queries_agree_with_duckdb(engines, seed):
    ours, theirs = engines
    generator = Generator(seed)
    for _ in range(100):
        query = generator.query()
        print(query.ours)
        assert ours(query.ours) == theirs(query.theirs)


def test_a_time_is_never_taken_for_a_number(engines):
    generator = Generator(0)
    for _ in range(300):
        query = generator.misuse()
        print(query)
        with pytest.raises(grpc.RpcError, match="cannot be (used as|compared)"):
            engines[0](query)


@pytest.mark.parametrize(
    ("sql", "duckdbs"),
    [
        ("SELECT count(*) FROM t a JOIN t b USING (hour, t2)", None),
        ("SELECT count(*) FROM t NATURAL JOIN (SELECT DISTINCT day, n FROM t)", None),
        (
            "SELECT count(*) FROM t WHERE (t2, hour) > ('2025-06-10 00:00', 9)",
            "t2 > '2025-06-10' OR (t2 = '2025-06-10' AND hour > 9)",
        ),
        ("WITH h AS (VALUES (9), (2)) SELECT count(*) FROM t WHERE hour IN h", "hour IN (2, 9)"),
        ("SELECT count(*) FROM t WHERE max(t1, t2) = max(t2, '2025-6-1')", "t1 <= t2"),
        ("SELECT count(*) FROM t WHERE day >= '2025-06' AND day < '2025-06-10'", "day < '2025-06-10'"),
        ("SELECT count(*) FROM t WHERE CAST(t2 AS TEXT) > '2025-06-10 09:00'", "t2 > '2025-06-10 09:00'"),
        ("SELECT count(*) FROM t WHERE word = 9 OR word COLLATE NOCASE = 'b'", "word IN ('9', 'B')"),
        ("SELECT count(*) FROM t WHERE tag IN (09, 'x', 02)", "hour IN (9, 23)"),
        ("SELECT count(*) FROM t, json_each(json_array(hour)) WHERE value > 9", "hour > 9"),
        (
            "SELECT sum(value), max(value) + 0 FROM (SELECT * FROM t, json_each(costs)) WHERE value > 5",
            "SELECT sum(costs[1]), max(costs[1]) FROM t WHERE costs[1] > 5",
        ),
        ("SELECT sum(hour), avg(hour), max(hour) + 0 FROM t", None),
        ("SELECT count(*) OVER (w RANGE 1 PRECEDING) FROM t WINDOW w AS (ORDER BY hour) ORDER BY id", None),
        ('SELECT "max(hour)" + 1 FROM (SELECT max(hour) FROM t)', "SELECT 24"),
        (
            "WITH RECURSIVE c(x) AS (SELECT '2025-6-8' UNION ALL SELECT date(x, '+1 day') FROM c "
            "WHERE x < '2025-06-10 12:00') SELECT count(*) FROM c JOIN t ON t2 = x",
            "t2 = t2::DATE",
        ),
    ],
)
def test_every_form_of_comparison_goes_by_type(engines, sql, duckdbs):
    if duckdbs and not duckdbs.startswith("SELECT"):
        duckdbs = f"SELECT count(*) FROM t WHERE {duckdbs}"
    assert engines[0](sql) == engines[1](duckdbs or sql)


def test_folders_are_shown_as_they_are_spelled(engines):
    ours, _ = engines
    assert ours("SELECT hour, max(day) FROM t GROUP BY 1 ORDER BY 1") == [pair[::-1] for pair in FOLDERS]
    assert ours("SELECT DISTINCT tag FROM t ORDER BY 1") == [("2",), ("09",), ("10",), ("x",)]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT id FROM t WHERE tag > 9", "no sure order"),
        ("SELECT max(tag) FROM t", "no sure order"),
        ("SELECT sum(tag) FROM t", "`x` is not a valid"),
        ("SELECT id FROM t WHERE word > 9", "is not a valid"),
        ("SELECT id FROM t WHERE t1 > word", "is not a valid"),
        ("SELECT (t1 || '') - 1 FROM t", "is not a valid"),
        ("SELECT (json_array(t1) ->> 0) - 1 FROM t", "is not a valid"),
        ("SELECT CAST(strftime('%Y-%m', t1) AS INTEGER) FROM t", "is not a valid"),
        ("SELECT id FROM t WHERE t1 > datetime('now', '-1 week')", "does not know"),
        ("SELECT strftime('%b', t1) FROM t", "does not know"),
        ("SELECT date(hour) FROM t", "Julian day"),
        ("SELECT 1 FROM t JOIN (SELECT 9 AS t1) USING (t1)", "join with ON"),
        (
            "WITH RECURSIVE c(x) AS (SELECT min(d) FROM t UNION ALL SELECT x + 1 FROM c) SELECT * FROM c",
            "a number",
        ),
    ],
)
def test_what_has_no_right_answer_is_refused(engines, sql, words):
    with pytest.raises(grpc.RpcError, match=words):
        engines[0](sql)


def test_numbers_of_time_are_never_read_in_another_unit(rap):
    seconds, millis = pa.array([90], pa.duration("s")), pa.array([7000], pa.duration("ms"))
    columns = {"k": [1], "s": seconds, "ms": millis, "epoch": [1748736000]}
    pq.write_table(pa.table(columns), rap.folder / "lake.parquet")
    rap("index", "t", "lake.parquet", "--key", "k")

    def query(expression):
        return "get", "t", 1, "--sql", f"SELECT {expression} AS v FROM t"

    mixed = ["s > ms", "s + 1 - ms", "ms / s", "max(s, ms)", "sum(-s) < avg(ms)", "coalesce(s, 0) = ms"]
    for expression in [*mixed, "s IN (SELECT ms FROM t)", "(SELECT s FROM t UNION SELECT ms FROM t)"]:
        assert "two units" in rap.fails(*query(expression))
    for expression in ("date(epoch)", "strftime('%Y', epoch, '+1 day')"):
        assert "Julian day" in rap.fails(*query(expression))
    for expression, value in [
        ("s * 1000 - ms", 83000),
        ("s + s", 180),
        ("date(epoch, 'unixepoch')", "2025-06-01"),
    ]:
        assert rap.rows(*query(expression)) == [{"v": value}]


@pytest.fixture(scope="module")
def prices(module_rap):
    """Functions that run SQL on rap and on DuckDB, over decimals and narrow floats."""
    cents = [10, 20, 70, None, 10010, -10000, 115, 30, 10]
    amounts = [None if n is None else Decimal(n) / 100 for n in cents]
    reals = [None if n is None else n / 100 for n in cents]
    columns = {"k": [1] * len(cents), "id": range(len(cents)), "p": amounts, "y": reals}
    columns["wide"] = pa.array(amounts, pa.decimal128(38, 18))
    columns["x"] = pa.array(reals, pa.float32())
    columns["item"] = [{"cost": amount} for amount in amounts]
    path = module_rap.folder / "prices.parquet"
    pq.write_table(pa.table(columns), path)
    module_rap("index", "prices", path, "--key", "k")

    def ours(sql):
        return [list(row.values()) for row in module_rap.rows("get", "prices", 1, "--sql", sql)]

    def theirs(sql):
        rows = duckdb.connect().sql(f"WITH prices AS (FROM '{path}') {sql}").fetchall()
        return [[float(v) if isinstance(v, Decimal) else v for v in row] for row in rows]

    return ours, theirs


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(p), sum(wide), sum(DISTINCT p), sum(p * id), sum(p) FILTER (WHERE id < 2) FROM prices",
        "SELECT sum(p), avg(p) FROM prices WHERE id = 3",
        "SELECT sum(p) = 0.3, avg(p) FROM prices WHERE id < 2",
        "SELECT sum(p) OVER (ORDER BY id ROWS 1 PRECEDING) FROM prices ORDER BY id",
        "SELECT p + 0.2, 1 - p - -p * 3 - (p - 0.1), p * p * 3, wide - 100, -p * 3 FROM prices ORDER BY id",
        "SELECT coalesce(p, 0.1) * 3, abs(p) + 0.2, p + y, id - 1 + p FROM prices ORDER BY id",
        "SELECT " + " + ".join(["p"] * 250) + " FROM prices ORDER BY id",
        "SELECT p * 3 v, count(*) FROM prices GROUP BY p * 3 HAVING p * 3 = 0.3",
        "SELECT sum(v) FROM (SELECT p v FROM prices WHERE id < 2 UNION ALL SELECT 0)",
        "SELECT x = 0.1, x <= 0.1, 0.7 > x, x IN (0.2, 1.15), x BETWEEN 0.7 AND 1.15 FROM prices ORDER BY id",
        "SELECT coalesce(x, 0.3) = 0.3, -x = -0.1, x = '0.1', coalesce(y, x) = 0.1 FROM prices ORDER BY id",
        "SELECT x = y, x < 1e39, CASE x WHEN 0.2 THEN 1 ELSE 0 END FROM prices ORDER BY id",
        "SELECT p % 0.3, -p % 1 * 3, y % 0.3, id % 1.5, id % 2 FROM prices ORDER BY id",
        "SELECT p - 1 FROM prices WHERE p > 0 UNION SELECT p * 3 FROM prices WHERE p > 0 ORDER BY p - 1",
        "SELECT max(v) = 100.1 FROM (SELECT x v FROM prices)",
    ],
)
def test_decimals_are_exact_and_a_literal_has_its_floats_width(prices, sql):
    ours, theirs = prices
    assert ours(sql) == theirs(sql)


def test_decimals_in_json_are_exact(prices):
    ours, theirs = prices
    query = "SELECT sum({}) FROM prices WHERE id < 2"
    assert ours(query.format("item ->> 'cost'")) == theirs(query.format("item.cost"))
