"""Make the Spark-written tables in this folder, which tests/e2e/test_tables.py replays.

    pip install pyspark==4.0.1      # and Java 17
    python tests/tables/make_tables.py WORK_FOLDER [TABLE]...

Each table goes through a seeded series of changes. NAME.tar.xz holds, for step NN, the files that
the step wrote under NN/, and Spark's own scan of the table after it as NN.parquet.
"""

import argparse
import io
import random
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

PACKAGES = "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.10.0,io.delta:delta-spark_2.13:4.0.0"
COLUMNS = """id int, plan string, day date, price decimal(6,2), score float, at timestamp,
             device struct<os: string, version: int>, tags array<string>, counts map<string, int>"""
PLANS = ["'free'", "'duo 50%'", "'a/b=c+é'", "null"]

Series = Callable[[SparkSession, str, random.Random], Iterator[None]]


def insert(spark: SparkSession, table: str, rng: random.Random, count: int = 24) -> None:
    """Adds rows to whatever columns the table has now, chosen by type."""

    def value(name: str, kind: Any) -> str:
        if name == "id":
            return str(rng.randrange(16))
        if name == "plan":
            return rng.choice(PLANS)
        if name == "day":
            return f"date'2025-06-0{rng.randint(1, 2)}'"
        if rng.random() < 0.15:
            return "null"
        match kind.typeName():
            case "struct":
                return f"named_struct({', '.join(f'{f.name!r}, {value(f.name, f.dataType)}' for f in kind)})"
            case "array":
                return f"array({value('', kind.elementType)}, {value('', kind.elementType)})"
            case "map":
                return f"map('k', {value('', kind.valueType)})"
            case "string":
                return f"'s{rng.randrange(99)}'"
            case "timestamp" | "timestamp_ntz":
                return f"{kind.typeName()}'2025-06-01 10:{rng.randint(10, 59)}:00.25'"
            case "integer" | "long":
                return str(rng.randrange(99))
            case _:
                return f"{rng.randrange(99)}.25"

    schema = spark.table(table).schema
    rows = [
        ", ".join(f"cast({value(f.name, f.dataType)} as {f.dataType.simpleString()})" for f in schema)
        for _ in range(count)
    ]
    spark.sql(f"insert into {table} select /*+ coalesce(1) */ * from values ({'), ('.join(rows)})")


def change_rows(spark: SparkSession, table: str, rng: random.Random) -> Iterator[None]:
    insert(spark, table, rng)
    yield
    spark.sql(f"delete from {table} where id % 5 = {rng.randrange(5)}")
    yield
    spark.sql(f"update {table} set price = 1.5 where id % 4 = {rng.randrange(4)}")
    yield


def change_schema(spark: SparkSession, table: str, rng: random.Random) -> Iterator[None]:
    for changes in [
        ["rename column score to rating", "rename column device.os to system"],
        ["drop column tags", "add column tags array<string>", "add column device.build string"],
        ["alter column id type bigint", "alter column rating type double"],
        ["alter column price type decimal(12,2)", "rename column at to score"],
    ]:
        for change in changes:
            spark.sql(f"alter table {table} {change}")
        yield
    yield from change_rows(spark, table, rng)


def create_iceberg(spark: SparkSession, name: str, version: int, partitions: str) -> Any:
    modes = [f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update") if version > 1]
    properties = ", ".join([f"'format-version' = '{version}'", *modes])
    spark.sql(f"create table ice.{name} ({COLUMNS}) using iceberg {partitions} tblproperties ({properties})")
    return iceberg_api(spark).spark.Spark3Util.loadIcebergTable(spark._jsparkSession, f"ice.{name}")


def iceberg_api(spark: SparkSession) -> Any:
    return spark.sparkContext._jvm.org.apache.iceberg


def delete_equal(spark: SparkSession, table: Any, rows: list[dict[str, Any]], plan: str | None) -> Any:
    """An uncommitted change that deletes by equality, which Spark's SQL cannot write."""
    api, gateway = iceberg_api(spark), spark.sparkContext._gateway
    table.refresh()
    schema = table.schema().select(list(rows[0]))
    ids = gateway.new_array(gateway.jvm.int, len(rows[0]))
    for position, name in enumerate(rows[0]):
        ids[position] = schema.findField(name).fieldId()
    partition = None
    if table.spec().isPartitioned():
        partition = api.data.GenericRecord.create(table.spec().partitionType())
        partition.setField("plan", plan)
    file = api.io.OutputFileFactory.builderFor(table, 0, 0).build().newOutputFile()
    factory = api.data.GenericAppenderFactory(table.schema(), table.spec(), ids, schema, None)
    writer = factory.newEqDeleteWriter(file, api.FileFormat.PARQUET, partition)
    for row in rows:
        record = api.data.GenericRecord.create(schema)
        for name, value in row.items():
            record.setField(name, value)
        writer.write(record)
    writer.close()
    return table.newRowDelta().addDeletes(writer.toDeleteFile())


def iceberg_v1(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    create_iceberg(spark, name, 1, "partitioned by (day)")
    yield from change_rows(spark, f"ice.{name}", rng)
    spark.sql(f"alter table ice.{name} set tblproperties ('format-version' = '2')")
    spark.sql(f"alter table ice.{name} set tblproperties ('write.delete.mode' = 'merge-on-read')")
    yield from change_rows(spark, f"ice.{name}", rng)


def iceberg_v2(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    table = f"ice.{name}"
    create_iceberg(spark, name, 2, "partitioned by (plan)")
    yield
    yield from change_rows(spark, table, rng)
    spark.sql(f"alter table {table} set tblproperties ('write.delete.granularity' = 'partition')")
    spark.sql(f"alter table {table} drop partition field plan")
    spark.sql(f"alter table {table} add partition field bucket(2, id)")
    yield from change_rows(spark, table, rng)
    yield from change_schema(spark, table, rng)
    spark.sql(f"call ice.system.rewrite_data_files(table => '{name}', options => map('rewrite-all', 'true'))")
    yield
    spark.sql(f"call ice.system.rewrite_manifests('{name}')")
    yield from change_rows(spark, table, rng)


def iceberg_v3(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    table = f"ice.{name}"
    handle = create_iceberg(spark, name, 2, "partitioned by (day)")
    yield from change_rows(spark, table, rng)
    spark.sql(f"alter table {table} set tblproperties ('format-version' = '3')")
    yield from change_rows(spark, table, rng)
    api = iceberg_api(spark)
    handle.refresh()
    update = handle.updateSchema()
    update.addColumn("tier", api.types.Types.StringType.get(), api.expressions.Expressions.lit("basic"))
    update.addColumn("seats", api.types.Types.IntegerType.get(), api.expressions.Expressions.lit(2))
    update.commit()
    spark.sql(f"refresh table {table}")
    yield
    yield from change_rows(spark, table, rng)


def iceberg_equality(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    table = f"ice.{name}"
    handle = create_iceberg(spark, name, 2, "partitioned by (plan)")
    insert(spark, table, rng, 60)
    yield
    for plan in ("free", None):
        delete_equal(spark, handle, [{"id": key} for key in range(0, 16, 2)], plan).commit()
        yield
    spark.sql(f"refresh table {table}")
    insert(spark, table, rng, 60)
    yield
    spark.sql(f"alter table {table} drop partition field plan")
    delete_equal(spark, handle, [{"id": 3, "plan": None}, {"id": 5, "plan": "free"}], None).commit()
    yield
    spark.sql(f"refresh table {table}")
    spark.sql(f"alter table {table} add column note string")
    yield from change_rows(spark, table, rng)
    delete_equal(spark, handle, [{"id": key, "note": None} for key in (1, 7, 9)], None).commit()
    yield
    spark.sql(f"refresh table {table}")
    spark.sql(f"alter table {table} alter column id type bigint")
    spark.sql(f"alter table {table} rename column note to remark")
    yield


def create_delta(spark: SparkSession, name: str, partitions: str, **properties: str) -> None:
    listed = ", ".join(f"'delta.{key.replace('_', '.')}' = '{value}'" for key, value in properties.items())
    spark.sql(f"create table {name} ({COLUMNS}) using delta {partitions} tblproperties ({listed})")


def delta_by_name(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    """Gains column mapping late, and has checkpoints in parts."""
    spark.conf.set("spark.databricks.delta.checkpoint.partSize", "4")
    create_delta(spark, name, "partitioned by (plan)", enableDeletionVectors="true", checkpointInterval="5")
    yield
    yield from change_rows(spark, name, rng)
    features = "'delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true'"
    spark.sql(f"alter table {name} set tblproperties ({features})")
    yield from change_schema(spark, name, rng)
    spark.sql(f"optimize {name}")
    yield
    spark.sql(f"restore table {name} to version as of 3")
    yield


def delta_by_id(spark: SparkSession, name: str, rng: random.Random) -> Iterator[None]:
    """Has version 2 checkpoints with sidecars, in JSON and then in Parquet."""
    create_delta(
        spark,
        name,
        "partitioned by (day)",
        enableDeletionVectors="true",
        enableTypeWidening="true",
        columnMapping_mode="id",
        checkpointPolicy="v2",
        checkpointInterval="3",
    )
    yield from change_rows(spark, name, rng)
    yield from change_rows(spark, name, rng)
    spark.conf.set("spark.databricks.delta.checkpointV2.topLevelFileFormat", "parquet")
    yield from change_schema(spark, name, rng)
    spark.sql(f"alter table {name} alter column device.version type decimal(14,3)")
    spark.sql(f"alter table {name} alter column counts.value type double")
    yield


SERIES: list[Series] = [iceberg_v1, iceberg_v2, iceberg_v3, iceberg_equality, delta_by_name, delta_by_id]


def record(spark: SparkSession, series: Series, work: Path) -> None:
    name = series.__name__
    table = f"ice.{name}" if name.startswith("iceberg") else name
    shutil.rmtree(work / name, ignore_errors=True)
    seen: dict[Path, bytes] = {}
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "w:xz") as archive:

        def add(member: str, content: bytes) -> None:
            info = tarfile.TarInfo(member)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))

        for step, _ in enumerate(series(spark, name, random.Random(name))):
            for path in sorted((work / name).rglob("[!.]*")):
                if path.is_file() and path.suffix != ".crc" and seen.get(path) != path.read_bytes():
                    seen[path] = path.read_bytes()
                    add(f"{step:02}/{path.relative_to(work / name)}", seen[path])
            spark.sql(f"refresh table {table}")
            spark.table(table).coalesce(1).write.mode("overwrite").parquet(str(work / "scan"))
            add(f"{step:02}.parquet", next((work / "scan").glob("*.parquet")).read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--jars", help="use these jars, separated by commas, instead of downloading them")
    args = parser.parse_args()
    settings = {
        "spark.jars" if args.jars else "spark.jars.packages": args.jars or PACKAGES,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(args.work),
        "spark.sql.warehouse.dir": str(args.work),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.iceberg.vectorization.enabled": "false",
        "spark.sql.iceberg.executor-cache.enabled": "false",  # It keeps deletes in types since widened.
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    for series in SERIES:
        if not args.tables or series.__name__ in args.tables:
            record(spark, series, args.work)


if __name__ == "__main__":
    main()
