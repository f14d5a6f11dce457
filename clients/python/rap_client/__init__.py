"""A client for rap, which serves rows by key from Parquet lakes.

with rap_client.Client("127.0.0.1:7070") as rap:
    for row in rap.get("plays", user, descending=True, limit=50):
        print(row["ts"], row["track_uri"])
"""

from rap_client.client import Client
from rap_client.requests import Condition, Key, Scalar
from rap_client.rows import RapError, Rows
from rap_client.values import NanoDatetime, NanoTime

__all__ = ["Client", "Condition", "Key", "NanoDatetime", "NanoTime", "RapError", "Rows", "Scalar"]
