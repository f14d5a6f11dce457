"""`rap rewrite --round`, against Python's decimal arithmetic."""

import math
import random
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.rewritten import read_file, rewrite, write

EXACT = Context(prec=200, rounding=ROUND_HALF_UP)


def rounded(rap, array, precision, *options, **writer_options):
    """The new column, and the largest error that the report gives."""
    write(rap.folder / "in" / "a.parquet", {"k": range(len(array)), "x": array}, **writer_options)
    report = rewrite(rap, "in", "out", "--round", f"x={precision}", "--overwrite", *options)
    (out,) = (rap.folder / "out").glob("*.parquet")
    column = read_file(out)["x"].combine_chunks()
    assert column.type == read_file(rap.folder / "in" / "a.parquet")["x"].type
    return column, float(report["largest_error"]["x"].removesuffix(" s"))


def nearest_multiple(value, step):
    return EXACT.multiply(EXACT.to_integral_value(EXACT.divide(value, step)), step)


@pytest.mark.parametrize("options", [(), ("--sort-by", "k"), ("--key", "k")])
@pytest.mark.parametrize(("precision", "step"), [("2", "0.01"), ("0.25", "0.25"), ("-1", "10")])
def test_doubles_go_to_the_nearest_multiple(rap, precision, step, options):
    rng = random.Random(0)
    values = [rng.uniform(-1000, 1000) for _ in range(300)]
    column, error = rounded(rap, pa.array([*values, None, math.inf, 1e300, math.nan]), precision, *options)
    *got, null, infinity, huge, nan = column.to_pylist()
    assert got == [float(nearest_multiple(Decimal(value), Decimal(step))) for value in values]
    assert (null, infinity, huge, math.isnan(nan)) == (None, math.inf, 1e300, True)
    assert error == max(abs(a - b) for a, b in zip(got, values, strict=True))


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_bits_clear_the_end_of_the_fraction_and_never_overflow(rap, kind):
    values = np.append(np.random.default_rng(0).normal(0, 100, 300), np.finfo(kind).max).astype(kind)
    column, error = rounded(rap, pa.array(values), "5bits")
    got, values = column.to_numpy().astype(float), values.astype(float)
    assert all(math.frexp(value)[0] * 64 % 1 == 0 for value in got)
    assert np.all(np.abs(got - values) <= np.abs(values) / 64)
    assert error == np.abs(got - values).max()


@pytest.mark.parametrize("kind", [pa.decimal128(7, 3), pa.decimal128(38, 10), pa.decimal256(60, 5)])
@pytest.mark.parametrize(("precision", "step"), [("1", "0.1"), ("5e-2", "0.05"), ("20", "1e-20")])
def test_decimals_round_half_away_from_zero_and_stay_in_range(rap, kind, precision, step):
    rng, most = random.Random(0), 10**kind.precision - 1
    unscaled = [rng.randint(-most, most) // 10 ** rng.randint(1, kind.precision) for _ in range(200)]
    values = [EXACT.scaleb(number, -kind.scale) for number in unscaled] + [Decimal("0.25"), Decimal("-0.25")]
    top = EXACT.scaleb(most, -kind.scale)
    column, error = rounded(rap, pa.array([*values, top], kind), precision, store_decimal_as_integer=True)
    want = [nearest_multiple(value, Decimal(step)) for value in values]
    want.append(EXACT.subtract(top, EXACT.remainder(top, Decimal(step))))
    assert column.to_pylist() == want
    errors = (abs(EXACT.subtract(a, b)) for a, b in zip(want, [*values, top], strict=True))
    assert error == pytest.approx(float(max(errors)))


@pytest.mark.parametrize(("unit", "per_second"), [("ms", 10**3), ("ns", 10**9), ("int96", 10**9)])
@pytest.mark.parametrize(("precision", "seconds"), [("1s", 1), ("15m", 900), ("day", 86400)])
def test_timestamps_go_to_the_nearest_step(rap, unit, per_second, precision, seconds):
    rng, step = random.Random(0), seconds * per_second
    ticks = [rng.randint(-(10**9) * per_second, 2 * 10**9 * per_second) for _ in range(200)]
    ticks += [step // 2, -step // 2]
    array = pa.array(ticks, pa.timestamp("ns" if unit == "int96" else unit))
    column, error = rounded(rap, array, precision, use_deprecated_int96_timestamps=unit == "int96")
    assert column.cast(pa.int64()).to_pylist() == [(tick + step // 2) // step * step for tick in ticks]
    assert error == seconds / 2


@pytest.mark.parametrize("options", [(), ("--key", "k")])
def test_nested_values_are_rounded_but_not_a_maps_keys(rap, options):
    kind = pa.struct({"v": pa.list_(pa.float32()), "m": pa.map_(pa.float64(), pa.float64()), "n": pa.int8()})
    rows = [{"v": [1.4, None, -2.6], "m": [(0.1, 0.9), (0.2, 7.2)], "n": 3}, None]
    column, _ = rounded(rap, pa.array(rows, kind), "0", *options)
    assert column.to_pylist() == [{"v": [1, None, -3], "m": [(0.1, 1), (0.2, 7)], "n": 3}, None]


def test_statistics_follow_the_rounded_values(rap):
    rounded(rap, pa.array([1.6, 1.9]), "0")
    assert pq.read_table(rap.folder / "out", filters=[("x", "==", 2.0)]).num_rows == 2
