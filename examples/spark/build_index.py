"""Build a dataset's index on Spark's executors, and commit it through IngestService.

    pip install pyspark ./clients/python        # on the driver and the executors
    spark-submit examples/spark/build_index.py 127.0.0.1:7070 plays /lake/plays --key user_id

The server says which files are new. The executors group their rows by file and key, and stream the
entries. The driver commits them as one version. A task that Spark runs twice counts once.
"""

import argparse
import itertools
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f

from rap_client import api

# Keeps a message far below the server's limit.
ROWS_PER_MESSAGE = 20_000


@dataclass(frozen=True)
class Server:
    """It is sent to the executors, so each call opens its own channel."""

    address: str
    token: str
    tls_ca: bytes | None

    def call(self, method: str, requests: Iterable[Any]) -> list[Any]:
        """On the wire, every kind of call is a stream of requests and one of replies."""
        if self.tls_ca:
            channel = grpc.secure_channel(self.address, grpc.ssl_channel_credentials(self.tls_ca))
        else:
            channel = grpc.insecure_channel(self.address)
        with channel:
            stub = channel.stream_stream(
                f"/rap.v1.IngestService/{method}",
                lambda request: request.SerializeToString(),
                api.message(f"{method}Response").FromString,
            )
            metadata = [("authorization", f"Bearer {self.token}")] if self.token else []
            return list(stub(iter(requests), metadata=metadata))

    def ask(self, method: str, **fields: Any) -> list[Any]:
        return self.call(method, [api.message(f"{method}Request")(**fields)])


def hadoop_path(url: str) -> str:
    """Hadoop takes a path for a glob, and has its own scheme for S3."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", re.sub("^s3://", "s3a://", url))


def as_text(rows: DataFrame, name: str) -> Column:
    """A key's part, spelled as rap reads it."""
    column = f.col(f"`{name}`" if name in rows.columns else name)
    is_binary = rows.select(column).dtypes[0][1] == "binary"
    return f.regexp_replace(f.base64(column), r"\s", "") if is_binary else column.cast("string")


def group_rows(spark: SparkSession, root: str, urls: list[str], key: list[str]) -> DataFrame:
    """One row for each file and key, with row numbers, and more for a key with many rows."""
    reader = spark.read.options(basePath=re.sub("^s3://", "s3a://", root), mergeSchema=True)
    rows = reader.parquet(*map(hadoop_path, urls))
    keyed = rows.select(
        f.col("_metadata.file_path").alias("file"),
        f.array(*(as_text(rows, name) for name in key)).alias("key"),
        f.col("_metadata.row_index").alias("row"),
    ).where(~f.exists("key", f.isnull))
    piece = f.floor(f.col("row") / 100_000)
    return keyed.groupBy("file", "key", piece).agg(f.sort_array(f.collect_list("row")).alias("rows"))


def add_entry(message: Any, key: list[str], rows: list[int]) -> None:
    entry = message.entries.add()
    for part in key:
        entry.key.parts.values.add(text=part)
    for row in rows:
        if entry.rows and entry.rows[-1].first + entry.rows[-1].count == row:
            entry.rows[-1].count += 1
        else:
            entry.rows.add(first=row, count=1)


def messages(job: dict[str, str], root: str, groups: Iterable[Any], sent: list[str]) -> Iterator[Any]:
    """`groups` come file by file. Each file's path is added to `sent`."""
    request = api.message("SendEntriesRequest")
    for uri, of_file in itertools.groupby(groups, lambda group: group.file):
        path = urllib.parse.unquote(uri).split(root.split("://")[-1] + "/", 1)[1]
        sent.append(path)
        message, size = request(**job, file=path), 0
        for group in of_file:
            if size >= ROWS_PER_MESSAGE:
                yield message
                message, size = request(**job, file=path), 0
            add_entry(message, group.key, group.rows)
            size += len(group.rows)
        yield message


def send_partition(server: Server, job: dict[str, str], root: str, groups: Iterable[Any]) -> list[str]:
    """Runs on an executor. Gives the files that it sent."""
    sent: list[str] = []
    stream = messages(job, root, groups, sent)
    if (first := next(stream, None)) is not None:
        server.call("SendEntries", itertools.chain([first], stream))
    return sent


def send_entries(server: Server, job: dict[str, str], begun: Any, streams: int) -> None:
    files = {file.path: file.url for page in server.ask("ListFiles", **job) for file in page.files}
    if not files:
        return
    spark = (
        SparkSession.builder.appName(f"rap index {job['dataset']}")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.sources.partitionColumnTypeInference.enabled", "false")
        .getOrCreate()
    )
    root = begun.root
    groups = group_rows(spark, root, list(files.values()), list(begun.key))
    # All of a file's entries must go in one stream.
    by_file = groups.repartition(streams, "file").sortWithinPartitions("file").rdd
    sent = by_file.mapPartitions(lambda part: send_partition(server, job, root, part)).collect()
    if keyless := sorted(files.keys() - set(sent)):
        server.ask("ChangeFiles", **job, add=keyless)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("server", help="HOST:PORT of `rap serve` or a router")
    parser.add_argument("dataset")
    parser.add_argument("source", nargs="?", help="an absolute path or a URL; a new dataset needs it")
    parser.add_argument("--key", action="append", help="a new dataset needs it")
    parser.add_argument("--streams", type=int, default=8, help="Spark tasks that send entries")
    parser.add_argument("--tls-ca", type=Path, help="connect with TLS, trusting these authorities")
    args = parser.parse_args()

    server = Server(args.server, os.environ.get("RAP_TOKEN", ""), args.tls_ca and args.tls_ca.read_bytes())
    options = {"source": args.source, "key": args.key}
    (begun,) = server.ask("Begin", dataset=args.dataset, options=options, list_source=True)
    done = begun.done
    if not begun.HasField("done"):
        job = {"dataset": args.dataset, "job": begun.job}
        try:
            send_entries(server, job, begun, args.streams)
        except BaseException:
            server.ask("Abort", **job)
            raise
        (done,) = server.ask("Commit", **job)
    print(f"{args.dataset} is at version {done.version}: {done.file_count} files, {done.row_count} rows")


if __name__ == "__main__":
    main()
