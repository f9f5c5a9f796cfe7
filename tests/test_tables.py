"""pandas, polars and Arrow tables give one fit, whatever types their columns have."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mlejax as ml

ROWS = 41
RANDOM = np.random.default_rng(0)
COLUMNS = {
    "y": RANDOM.integers(0, 100, ROWS).tolist(),
    "count": RANDOM.integers(0, 120, ROWS).tolist(),  # its square overflows an int8
    "dose": (RANDOM.integers(0, 64, ROWS) / 8).tolist(),  # exact in float32
    "flag": (RANDOM.random(ROWS) < 0.5).tolist(),
    "site": RANDOM.choice(["west", "east", "north"], ROWS).tolist(),
    "batch": RANDOM.integers(1, 4, ROWS).tolist(),
}
HOLED = {name: [*values[:-1], None] for name, values in COLUMNS.items()}
WHOLE = {name: values[:-1] for name, values in COLUMNS.items()}
MODEL = ml.regression(ml.families.normal, "y ~ I(count**2) + dose + flag + site + C(batch)")
NAMES = [
    "Intercept",
    "I(count ** 2)",
    "dose",
    "flag",
    "site[T.north]",
    "site[T.west]",
    "C(batch)[T.2]",
    "C(batch)[T.3]",
]


def arrow(columns):
    types = [pa.uint8(), pa.int8(), pa.float32(), pa.bool_(), pa.string(), pa.int64()]
    table = pa.table(columns, schema=pa.schema(zip(columns, types, strict=True)))
    return table.set_column(4, "site", table["site"].dictionary_encode())


def polars(columns):
    types = [pl.UInt8, pl.Int8, pl.Float32, pl.Boolean, pl.Categorical, pl.Int64]
    return pl.DataFrame(columns, schema=dict(zip(columns, types, strict=True)))


def nullable(columns):
    types = ["UInt8", "Int8", "Float32", "boolean", "category", "Int64"]
    return pd.DataFrame(columns).astype(dict(zip(columns, types, strict=True)))


MAKERS = {
    "lists": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": nullable,
    "pandas on Arrow": lambda columns: arrow(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": polars,
    "polars text": pl.DataFrame,
    "Arrow": arrow,
    "Arrow text": pa.table,
}


@pytest.mark.parametrize("library", MAKERS)
def test_every_table_gives_the_least_squares_fit(library):
    y, count, dose, flag, site, batch = map(np.array, WHOLE.values())
    design = np.column_stack(
        [0 * y + 1, count**2, dose, flag, site == "north", site == "west", batch == 2, batch == 3]
    )
    make = MAKERS[library]
    for fit in ml.fit(MODEL, make(WHOLE)), ml.fit(MODEL, make(HOLED), missing="drop"):
        assert fit.names == (*(f"mean:{name}" for name in NAMES), "sd")
        np.testing.assert_allclose(fit.params["mean"], np.linalg.lstsq(design, y)[0], rtol=1e-8)
    np.testing.assert_allclose(fit.predict(make(WHOLE)).value, design @ fit.params["mean"])
    np.testing.assert_allclose(fit.robust("site").cov, fit.robust(site).cov)
    for name in COLUMNS:
        with pytest.raises(ml.DataError, match=f"'{name}' is missing .* in row {ROWS - 1} "):
            ml.fit(MODEL, make(COLUMNS | {name: HOLED[name]}))


ORDER = ["west", "unused", "north", "east"]
DECLARED = pd.DataFrame(WHOLE).assign(site=pd.Categorical(WHOLE["site"], ORDER, ordered=True))


@pytest.mark.parametrize(
    "table",
    [
        DECLARED,
        pa.Table.from_pandas(DECLARED),
        pl.DataFrame(WHOLE, schema_overrides={"site": pl.Enum(ORDER)}),
    ],
    ids=["pandas", "Arrow", "polars"],
)
def test_a_declared_order_sets_the_reference_level(table):
    assert ml.fit(MODEL, table).names[4:6] == ("mean:site[T.north]", "mean:site[T.east]")
