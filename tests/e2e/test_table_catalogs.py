"""Tables that are known by name: in Iceberg REST catalogs, Unity Catalog and AWS Glue."""

import datetime
import decimal
import json
import re
import subprocess
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from support.mock_server import MockServer
from support.program import RAP, wait_until
from support.stores import signature
from support.tables import assert_same_rows, iceberg_catalog, ids, index, plans, refusal, spark_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

AWS = {
    "AWS_ACCESS_KEY_ID": "id",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_SESSION_TOKEN": "s3ssion",
    "AWS_REGION": "eu-north-1",
}


@pytest.fixture
def iceberg(tmp_path):
    table = iceberg_catalog(tmp_path / "warehouse").create_table("db.t", plans([0]).schema)
    table.append(plans([1, 2]))
    table.append(plans([3]))
    return table


def is_signed(request, service):
    """Services other than S3 sign the path escaped once more."""
    scope = rf"\d+/eu-north-1/{service}/aws4_request"
    pattern = f"AWS4-HMAC-SHA256 Credential=id/({scope}),SignedHeaders=(.*),Signature=(.*)"
    match = re.fullmatch(pattern, request.headers.get("Authorization", ""))
    if not match or request.headers["x-amz-security-token"] != "s3ssion":
        return False
    headers = {name: request.headers[name] for name in match[2].split(";")}
    target = quote(request.path) + request.target.removeprefix(request.path)
    return match[3] == signature("secret", match[1], request.method, target, headers, request.body)


# ---- Iceberg REST ----


class RestCatalog(MockServer):
    def __init__(self, table, prefix="main"):
        self.table, self.prefix, self.token = table, prefix, "t0ken"
        self.accepts = lambda request: request.headers["Authorization"] == f"Bearer {self.token}"
        super().__init__(self.answer)
        self.source = f"iceberg+{self.url}/api/a.db.t?warehouse=s3://w"

    def answer(self, request):
        if request.path == "/api/v1/oauth/tokens":
            client = {"client_id": "me", "client_secret": "s3c:ret", "grant_type": "client_credentials"}
            if request.form != client | {"scope": "catalog"}:
                return 401, {"error": "invalid_client"}
            return 200, {"access_token": self.token, "token_type": "bearer", "expires_in": 3600}
        if not self.accepts(request):
            said = f"bad {request.headers['Authorization']}"
            return 401, {"error": {"type": "NotAuthorizedException", "message": said}}
        if request.path == "/api/v1/config" and request.form == {"warehouse": "s3://w"}:
            return 200, {"defaults": {}, "overrides": {"prefix": self.prefix}}
        if request.path == f"/api/v1/{self.prefix}/namespaces/a%1Fdb/views/v":
            return 200, {"metadata": {"view-uuid": "1"}}
        if request.path != f"/api/v1/{self.prefix}/namespaces/a%1Fdb/tables/t":
            return 404, {"error": {"message": "Table does not exist"}}
        metadata = json.loads(self.table.metadata.model_dump_json())
        if request.form["snapshots"] == "refs":
            metadata["snapshots"] = metadata["snapshots"][-1:]
        return 200, {"metadata": metadata}

    def secrets_seen(self):
        return [request for request in self.requests if request.headers["Authorization"] or request.body]


def test_a_rest_catalog_is_followed_with_a_token_or_an_oauth_client(rap, iceberg):
    with RestCatalog(iceberg) as catalog:
        source, token = catalog.source, {"RAP_ICEBERG_TOKEN": "t0ken"}
        index(rap, f"{source}&snapshot={iceberg.snapshots()[0].snapshot_id}", env=token)
        assert ids(rap) == [1, 2]
        index(rap, source, env=token)
        assert ids(rap) == [1, 2, 3]
        iceberg.delete("id = 2")
        named = {"RAP_ICEBERG_CATALOG": f"{catalog.url}/api/"}
        rap("index", "t", env=named | {"RAP_ICEBERG_CREDENTIAL": "me:s3c:ret"})
        assert ids(rap) == [1, 3]

        assert "RAP_ICEBERG_TOKEN" in rap.fails("index", "t")
        assert "hunter2" not in rap.fails("index", "t", env=named | {"RAP_ICEBERG_TOKEN": "hunter2"})
        assert "invalid_client" in rap.fails("index", "t", env=named | {"RAP_ICEBERG_CREDENTIAL": "me:wrong"})
        assert "does not exist" in refusal(rap, source.replace(".t?", ".other?"), env=token)
        assert "is a view" in refusal(rap, source.replace(".t?", ".v?"), env=token)
        for secret in (source + "&token=hunter2", source.replace("://1", "://me:hunter2@1")):
            assert "hunter2" not in refusal(rap, secret, env=token)
    assert not any(b"t0ken" in path.read_bytes() for path in rap.catalog.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "secret",
    [
        {"RAP_ICEBERG_TOKEN": "t0ken"},
        {"RAP_ICEBERG_CREDENTIAL": "me:s3c:ret"},
        AWS | {"RAP_ICEBERG_SIGNING_NAME": "glue"},
    ],
)
def test_a_secret_goes_only_to_a_catalog_that_was_typed_or_named_and_never_in_the_clear(rap, iceberg, secret):
    with RestCatalog(iceberg) as catalog:
        index(rap, catalog.source, env={"RAP_ICEBERG_TOKEN": "t0ken"})
        catalog.requests.clear()
        for other in ("", catalog.url, f"{catalog.url}/api/other", f"{catalog.url}/ap"):
            said = rap.fails("index", "t", env=secret | {"RAP_ICEBERG_CATALOG": other})
            assert f"RAP_ICEBERG_CATALOG={catalog.url}/api " in said
        for_another = secret | {"RAP_ICEBERG_CATALOG": f"{catalog.url}/other"}
        assert "was not used" in refusal(rap, catalog.source, env=for_another)

        # With the catalog as the proxy, it would see whatever was sent to the name beyond loopback.
        proxy = {"http_proxy": catalog.url, "no_proxy": "", "NO_PROXY": ""}
        assert "in the clear" in refusal(rap, "iceberg+http://catalog.invalid/db.t", env=secret | proxy)
        if "RAP_ICEBERG_CREDENTIAL" in secret:
            oauth = {"RAP_ICEBERG_OAUTH_URL": "http://tokens.invalid"}
            assert "in the clear" in refusal(rap, catalog.source, env=secret | proxy | oauth)
        assert catalog.requests and not catalog.secrets_seen()


def test_a_server_sends_no_secret_to_a_catalog_that_its_caller_names(rap, iceberg):
    with RestCatalog(iceberg) as catalog:
        server = rap.serve("--allow-source", catalog.url, env={"RAP_ICEBERG_TOKEN": "t0ken"})
        rap.fails("index", "t", catalog.source, "--key", "id", "--server", server.address)
        assert catalog.requests and not catalog.secrets_seen()


def test_a_watch_makes_one_call_for_each_look_and_replaces_a_revoked_token(rap, iceberg):
    with RestCatalog(iceberg) as catalog:
        env = rap.env | {"RAP_ICEBERG_CREDENTIAL": "me:s3c:ret"}
        with subprocess.Popen(
            [RAP, "index", "t", catalog.source, "--key", "id", "--watch", "50ms"], env=env
        ) as watch:
            try:
                wait_until(lambda: len(catalog.requests) > 6)
                assert all("/tables/" in request.path for request in catalog.requests[2:])
                catalog.token = "renewed"
                iceberg.append(plans([4]))
                wait_until(lambda: b'"id":4' in rap.run("range", "t", "--format", "jsonl").stdout)
            finally:
                watch.terminate()


def test_a_rest_catalog_may_ask_for_aws_signatures(rap, iceberg):
    with RestCatalog(iceberg, quote("arn:aws:s3tables:eu-north-1:1:bucket/b", "")) as catalog:
        catalog.accepts = lambda request: is_signed(request, "s3tables")
        env = AWS | {"RAP_ICEBERG_SIGNING_NAME": "s3tables"}
        index(rap, catalog.source, env=env)
        assert ids(rap) == [1, 2, 3]
        said = refusal(rap, catalog.source, env=env | {"AWS_SECRET_ACCESS_KEY": "wrong"})
        assert "s3tables:GetTableMetadataLocation" in said and "s3ssion" not in said


# ---- Unity Catalog ----


def test_a_delta_table_is_found_in_unity_catalog(rap, tmp_path):
    write_deltalake(tmp_path / "delta", plans([1]))
    table = {
        "table_type": "EXTERNAL",
        "data_source_format": "DELTA",
        "storage_location": (tmp_path / "delta").as_uri(),
    }
    tables = {
        "users": table,
        "view": {"table_type": "VIEW"},
        "csv": table | {"data_source_format": "CSV"},
        "masked": table | {"columns": [{"name": "plan", "mask": {"function_name": "hide"}}]},
    }

    def reply(request):
        if request.headers["Authorization"] != "Bearer t0ken":
            return 401, {
                "error_code": "UNAUTHENTICATED",
                "message": f"bad {request.headers['Authorization']}",
            }
        found = tables.get(request.path.removeprefix("/api/2.1/unity-catalog/tables/main.sales."))
        return (200, found) if found else (404, {"error_code": "NOT_FOUND", "message": "Table not found"})

    with MockServer(reply) as unity:
        schema, token = f"unity+{unity.url}/main.sales", {"RAP_UNITY_TOKEN": "t0ken"}
        index(rap, f"{schema}.users", env=token)
        write_deltalake(tmp_path / "delta", plans([2]), mode="append")
        assert "RAP_UNITY_CATALOG" in rap.fails("index", "t", env=token)
        assert unity.requests[-1].headers["Authorization"] is None
        rap("index", "t", env=token | {"RAP_UNITY_CATALOG": unity.url})
        assert ids(rap) == [1, 2]
        index(rap, f"{schema}.users?version=0", env=token)
        assert ids(rap) == [1]

        for name, said in [("view", "a view"), ("csv", "CSV"), ("masked", "mask"), ("other", "not found")]:
            assert said in refusal(rap, f"{schema}.{name}", env=token)
        assert "CATALOG.SCHEMA.TABLE" in refusal(rap, schema, env=token)
        said = refusal(rap, f"{schema}.users", env={"RAP_UNITY_TOKEN": "hunter2"})
        assert "SELECT" in said and "hunter2" not in said


# ---- Glue ----

PARQUET = {
    "InputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
}


class Glue(MockServer):
    """Has the table db.t, and gives one of its partitions on each page."""

    def __init__(self):
        self.table, self.partitions, self.errors = {}, [], []
        self.empty_pages = 0  # Before the first partition.
        super().__init__(self.answer)

    def answer(self, request):
        asked = json.loads(request.body)
        if self.errors or not is_signed(request, "glue"):
            error = self.errors.pop() if self.errors else "InvalidSignatureException"
            return 400, {"__type": error, "Message": request.headers["x-amz-security-token"]}
        if (asked["DatabaseName"], asked.get("Name", asked.get("TableName"))) != ("db", "t"):
            return 400, {"__type": "EntityNotFoundException"}
        if request.headers["x-amz-target"] == "AWSGlue.GetTable":
            return 200, {"Table": self.table}
        at = int(asked.get("NextToken", -self.empty_pages))
        more = {"NextToken": str(at + 1)} if at < len(self.partitions) else {}
        return 200, {"Partitions": self.partitions[at : at + 1] if at >= 0 else []} | more

    def define_hive(self, folder, columns, keys):
        def described(types):
            return [{"Name": name, "Type": kind} for name, kind in types.items()]

        storage = PARQUET | {"Location": f"{folder}/", "Columns": described(columns)}
        self.table = {"StorageDescriptor": storage, "PartitionKeys": described(keys)}

    def add_partition(self, folder, *values):
        self.partitions.append({"Values": values, "StorageDescriptor": PARQUET | {"Location": str(folder)}})


@pytest.fixture
def glue(rap):
    with Glue() as server:
        rap.env |= AWS | {"AWS_ENDPOINT_URL_GLUE": server.url}
        yield server


def put(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path)


def test_glue_says_which_metadata_file_of_an_iceberg_table_is_current(rap, glue, iceberg):
    glue.table = {"Parameters": {"table_type": "ICEBERG", "metadata_location": iceberg.metadata_location}}
    index(rap, "glue://DB.t")
    iceberg.append(plans([4]))
    glue.requests.clear()
    assert b"up to date" in rap("index", "t").stderr
    assert len(glue.requests) == 1
    glue.table["Parameters"]["metadata_location"] = iceberg.metadata_location
    rap("index", "t")
    assert ids(rap) == [1, 2, 3, 4]


@pytest.mark.parametrize(("provider", "name"), [("delta", "delta_by_id"), ("hudi", "hudi_v6")])
def test_glue_leads_to_the_log_of_a_table_that_spark_registered(rap, glue, tmp_path, provider, name):
    scan = spark_table(name, tmp_path / "table", 2)
    storage = {
        "Location": "s3://w/t-__PLACEHOLDER__",
        "SerdeInfo": {"Parameters": {"path": str(tmp_path / "table")}},
    }
    glue.table = {"Parameters": {"spark.sql.sources.provider": provider}, "StorageDescriptor": storage}
    index(rap, "glue://db.t")
    assert_same_rows(rap.rows("range", "t"), scan)


def test_a_hive_table_has_its_listed_partitions_and_its_declared_types(rap, glue, tmp_path):
    lake, day = tmp_path / "lake", datetime.date(2025, 6, 1)
    columns = {
        "id": "bigint",
        "price": "decimal(9,2)",
        "at": "timestamp",
        "tags": "map<string,struct<n:array<int>>>",
    }
    glue.define_hive(lake, columns | {"note": "varchar(9)"}, {"day": "date", "hour": "int"})

    def rows(key):
        return pa.table(
            {
                "ID": pa.array([key], pa.int32()),
                "price": [decimal.Decimal("1.5")],
                "at": pa.array([key], pa.timestamp("ms")),
                "tags": pa.array(
                    [[("k", {"n": [key]})]], pa.map_(pa.string(), pa.struct({"n": pa.list_(pa.int32())}))
                ),
                "undeclared": [0],
            }
        )

    folders = [
        lake / "day=x" / "hour=09",
        lake / "2025" / "ten",
        tmp_path / "moved",
        lake / "day=x" / "hour=11",
    ]
    for key, folder in enumerate(folders):
        put(folder / "a", rows(key))
    for folder, hour in zip(folders, ["09", "10", "__HIVE_DEFAULT_PARTITION__"], strict=False):
        glue.add_partition(folder, str(day), hour)
    glue.add_partition(lake / "empty", str(day), "12")
    put(folders[0] / "_temporary" / "a", rows(9))

    def wanted(*hours):
        tables = [
            rows(key).drop_columns("undeclared").rename_columns(list(columns)) for key in range(len(hours))
        ]
        declared = {"price": pa.decimal128(9, 2), "at": pa.timestamp("ms", "UTC")}
        table = pa.concat_tables(tables)
        table = table.cast(
            pa.schema(field.with_type(declared.get(field.name, field.type)) for field in table.schema)
        )
        for name, values in {"note": [None] * len(hours), "day": [day] * len(hours), "hour": hours}.items():
            table = table.append_column(name, [values])
        return table

    index(rap, "glue://db.t")
    assert_same_rows(rap.rows("range", "t"), wanted(9, 10, None))
    assert "up to date" in index(rap, "glue://db.t")
    glue.add_partition(folders[3], str(day), "11")
    glue.partitions[0]["Values"] = [str(day), "8"]
    rap("index", "t")
    assert_same_rows(rap.rows("range", "t"), wanted(8, 10, None, 11))
    rap("index", "parts", "glue://db.t", "--key", "id", "--job", "j", "--part", "0/1")
    assert rap.rows("range", "parts") == rap.rows("range", "t")


@pytest.mark.parametrize("place", ["lake/day=1", "elsewhere"])
def test_a_hive_partition_that_lost_its_marker_is_held_back(rap, glue, tmp_path, place):
    glue.define_hive(tmp_path / "lake", {"id": "bigint"}, {"day": "int"})
    glue.add_partition(tmp_path / place, "1")
    put(tmp_path / place / "a", plans([1]))
    (tmp_path / place / "_SUCCESS").touch()
    index(rap, "glue://db.t")
    (tmp_path / place / "_SUCCESS").unlink()
    put(tmp_path / place / "b", plans([2]))
    assert "_SUCCESS" in rap.fails("index", "t")
    assert ids(rap) == [1]
    (tmp_path / place / "_SUCCESS").touch()
    rap("index", "t")
    assert ids(rap) == [1, 2]


def test_glue_may_give_999_empty_pages_in_a_row(rap, glue, tmp_path):
    glue.define_hive(tmp_path / "lake", {"id": "bigint"}, {"day": "int"})
    glue.add_partition(tmp_path / "lake/day=1", "1")
    put(tmp_path / "lake/day=1/a", plans([1]))
    glue.empty_pages = 999
    index(rap, "glue://db.t")
    assert ids(rap) == [1]
    glue.empty_pages = 1000
    assert "does not end" in rap.fails("index", "t")


def test_a_watch_takes_up_a_hive_partition_that_is_added_after_its_marker(rap, glue, tmp_path):
    lake = tmp_path / "lake"
    glue.define_hive(lake, {"id": "bigint"}, {"day": "int"})
    for day in (1, 2):
        put(lake / f"day={day}" / "a", plans([day]))
    (lake / "_SUCCESS").touch()
    glue.add_partition(lake / "day=1", "1")
    index(rap, "glue://db.t", "--settle", "50ms")
    with subprocess.Popen([RAP, "index", "t", "--watch", "50ms"], env=rap.env) as watch:
        try:
            glue.add_partition(lake / "day=2", "2")
            wait_until(lambda: ids(rap) == [1, 2])
        finally:
            watch.terminate()


def test_a_server_makes_a_dataset_only_from_a_glue_that_it_allows(rap, glue, tmp_path):
    glue.define_hive(tmp_path / "lake", {"id": "bigint"}, {})
    put(tmp_path / "lake" / "a", plans([1]))
    closed = rap.serve("--allow-source", tmp_path / "lake")
    assert "--allow-source" in rap.fails(
        "index", "t", "glue://db.t", "--key", "id", "--server", closed.address
    )
    assert not glue.requests
    server = rap.serve("--allow-source", tmp_path / "lake", "--allow-source", glue.url)
    index(rap, "glue://db.t", "--server", server.address)
    assert ids(rap) == [1]


def test_glue_errors_name_the_cause(rap, glue, tmp_path):
    glue.define_hive(tmp_path / "lake", {"id": "bigint"}, {})
    put(tmp_path / "lake" / "a", plans([1]))
    glue.errors = ["ThrottlingException"]
    index(rap, "glue://db.t")
    assert ids(rap) == [1]

    hive, storage = glue.table, glue.table["StorageDescriptor"]
    for change, said in [
        ({"TableType": "VIRTUAL_VIEW"}, "a view"),
        ({"StorageDescriptor": {"InputFormat": "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat"}}, "ORC"),
        ({"StorageDescriptor": {"InputFormat": "org.apache.hadoop.mapred.TextInputFormat"}}, "CSV"),
        ({"StorageDescriptor": storage | {"Columns": [{"Name": "id", "Type": "array<int"}]}}, "`id`"),
        ({"Parameters": {"transactional": "true"}}, "transactions"),
        ({"Parameters": {"projection.enabled": "TRUE"}}, "projection"),
        ({"Parameters": {"table_type": "ICEBERG"}}, "no location"),
    ]:
        glue.table = hive | change
        assert said in rap.fails("index", "t")
    glue.table = hive
    assert "no such database or table" in refusal(rap, "glue://db.other")
    assert "glue://DATABASE.TABLE" in refusal(rap, "glue://db")
    write_deltalake(tmp_path / "lake", plans([2]), mode="append")
    assert "Delta" in rap.fails("index", "t")
    for error, hint in [("AccessDeniedException", "glue:GetTable"), ("ExpiredTokenException", "renew")]:
        glue.errors = [error] * 50
        said = rap.fails("index", "t")
        assert error in said and hint in said and "s3ssion" not in said
