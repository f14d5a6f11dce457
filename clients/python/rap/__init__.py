"""Rows by key from the Parquet files of a lake, in this process.

rap.index("plays", "s3://lake/plays", key="user_id", order_by="ts")
with rap.open() as lake:
    table = lake.get("plays", "ann", descending=True, limit=50).to_arrow()
"""

from rap._index import IndexSummary, index
from rap._lake import Lake, open
from rap._monitor import Progress
from rap._native import RELEASE as __version__
from rap._optimize import OptimizeSummary, optimize
from rap._write import write
from rap_client import (
    Condition,
    Connection,
    Key,
    NanoDatetime,
    NanoTime,
    RapError,
    RapWarning,
    Rows,
    Scalar,
    StatusCode,
)

__all__ = [
    "Condition",
    "Connection",
    "IndexSummary",
    "Key",
    "Lake",
    "NanoDatetime",
    "NanoTime",
    "OptimizeSummary",
    "Progress",
    "RapError",
    "RapWarning",
    "Rows",
    "Scalar",
    "StatusCode",
    "__version__",
    "index",
    "open",
    "optimize",
    "write",
]
