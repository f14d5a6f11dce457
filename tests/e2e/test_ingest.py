"""rap.v1.IngestService, as a job in another language calls it."""

import queue
import shutil

import deltalake
import grpc
import pyarrow as pa
import pytest
from grpc import StatusCode

from support.program import wait_until
from support.small_lake import SmallLake, never_opened, write
from support.stubs import pb, services


@pytest.fixture(scope="module")
def server(module_rap):
    return module_rap.serve("--allow-source", module_rap.folder)


@pytest.fixture
def lake(module_rap, tmp_path):
    return SmallLake(module_rap, tmp_path.name[-30:], files=3)


class Job:
    def __init__(self, server, lake, job="", list_source=False, **options):
        self.stub = services.IngestServiceStub(server.channel)
        options = {"source": str(lake.folder), "key": ["k"]} | options
        self.begun = self.stub.Begin(
            pb.BeginRequest(dataset=lake.name, job=job, list_source=list_source, options=options)
        )
        self.names = {"dataset": lake.name, "job": self.begun.job}

    def files(self):
        return [
            file for page in self.stub.ListFiles(pb.ListFilesRequest(**self.names)) for file in page.files
        ]

    def change(self, **files):
        self.stub.ChangeFiles(pb.ChangeFilesRequest(**self.names, **files))

    def send(self, *messages):
        """Each message is a file and its (key, first row, count) triples."""
        self.stub.SendEntries(self.message(file, runs) for file, runs in messages)

    def message(self, file, runs):
        entries = [
            pb.PlainEntry(key=pb.Key(text=str(key)), rows=[pb.RowRun(first=first, count=count)])
            for key, first, count in runs
        ]
        return pb.SendEntriesRequest(**self.names, file=file, entries=entries)

    def commit(self, **fields):
        return self.stub.Commit(pb.CommitRequest(**self.names, **fields))

    def abort(self):
        self.stub.Abort(pb.AbortRequest(**self.names))


def refusal(code, call, *args, **kwargs):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **kwargs)
    assert caught.value.code() == code, caught.value.details()
    return caught.value.details()


def runs_of(rows):
    """Each row that has a key, as a run of its own."""
    return [(row["k"], number, 1) for number, row in enumerate(rows) if row["k"] is not None]


def test_files_become_one_version_at_the_commit_and_every_call_can_be_repeated(server, lake):
    for _ in range(2):
        job = Job(server, lake, "first")
        job.change(add=["00.parquet", f"file://{lake.folder}/01.parquet"])
        job.change(add=[str(lake.folder / "02.parquet")])
    job.change(add=["02.parquet", "00.parquet"])
    assert lake.name in lake.rap.fails("get", lake.name, 1)
    assert "3 files, not 4" in refusal(StatusCode.FAILED_PRECONDITION, job.commit, expected_files=4)
    for added in (3, 0):
        reply = job.commit(expected_files=3)
        assert (reply.version, reply.changed, reply.row_count, reply.files_added) == (1, True, 90, added)
    assert Job(server, lake, "first").begun.done.version == 1
    assert "committed" in refusal(StatusCode.FAILED_PRECONDITION, job.change, add=["00.parquet"])
    assert "committed" in refusal(StatusCode.FAILED_PRECONDITION, job.abort)
    wait_until(lambda: lake.rap.run("get", lake.name, 1, "--server", server.address).returncode == 0)
    lake.check("--server", server.address)
    assert "up to date" in lake.index()


def test_a_commit_does_not_read_again_the_list_of_files_that_is_being_served(rap):
    lake = SmallLake(rap, files=3)
    lake.index()
    (table,) = (part for part in lake.parts if part.read_bytes().startswith(b"RAPT"))
    server = rap.serve("--allow-source", rap.folder, "--metrics-listen", "127.0.0.1:0")
    wait_until(lambda: server.metric("rap_shard_loaded_parts_total") == 2)
    lake.put("00.parquet")
    lake.put("new.parquet")
    with never_opened(table):
        job = Job(server, lake)
        job.change(add=["00.parquet", "new.parquet"])
        assert job.commit().files_added == 1
    lake.check()


def test_jobs_add_replace_and_remove_files_side_by_side_and_list_nothing(server, lake):
    lake.index("--by", "tag")
    (lake.folder / "stray").write_text("This would stop a listing's build.")
    first, second = Job(server, lake), Job(server, lake)
    lake.put("00.parquet")
    lake.put("sub/new.parquet")
    lake.remove("01.parquet")
    first.change(add=["00.parquet"], remove=["01.parquet", "never.parquet", "00.parquet"])
    second.change(add=["sub/new.parquet"])
    assert second.commit().version == 2
    reply = first.commit()
    assert (reply.version, reply.files_changed, reply.files_removed, reply.file_count) == (3, 1, 1, 3)
    lake.check()
    lake.check_by_tag()
    assert not Job(server, lake).commit().changed


@pytest.mark.parametrize("also_adds", [False, True])
def test_job_removes_files_that_were_added_or_replaced_since_it_began(server, lake, also_adds):
    lake.index()
    job = Job(server, lake)
    for path in ("late.parquet", "00.parquet"):
        lake.put(path)
    lake.index()
    for path in ("late.parquet", "00.parquet"):
        del lake.files[path]
    if also_adds:
        lake.put("merged.parquet")
    job.change(add=["merged.parquet"] * also_adds, remove=["late.parquet", "00.parquet"])
    assert job.commit().files_removed == 2
    lake.check()


def test_abort_frees_what_was_sent_and_ends_the_job(server, lake):
    lake.index()
    before = lake.parts
    job = Job(server, lake, "j")
    job.change(add=["00.parquet"], remove=["01.parquet"])
    assert lake.parts > before
    job.abort()
    job.abort()
    assert lake.parts == before
    for call in (job.commit, job.change, lambda: Job(server, lake, "j")):
        assert "aborted" in refusal(StatusCode.FAILED_PRECONDITION, call)
    job.names["job"] = "unknown"
    refusal(StatusCode.NOT_FOUND, job.commit)
    job.names["job"] = "../j"
    refusal(StatusCode.INVALID_ARGUMENT, job.commit)
    assert lake.check() == 1


def test_plain_entries_in_any_order_are_completed_by_the_server(server, lake):
    job = Job(server, lake, by=["tag"], cover=["n"], aggregates=["count()"])
    messages = []
    for path, rows in lake.files.items():
        runs = runs_of(rows)
        messages += [(path, runs[::2]), (path, runs[1::2][::-1])]
    lake.rng.shuffle(messages)
    job.send(*messages)
    job.commit(expected_files=3)
    lake.check()
    lake.check_by_tag()
    assert lake.rap.rows_and_stats("get", lake.name, 1, "--columns", "n")[1]["reads"] == 0


def test_wrong_entries_are_refused_and_leave_nothing(server, lake):
    lake.index()
    write(lake.folder / "f", {"k": [1, 1, 1, None, 2, 2**40]})
    right = [(1, 0, 3), (2, 4, 1), (2**40, 5, 1)]
    job, before = Job(server, lake), lake.parts
    for runs, words in [
        (right[1:], "name 2 rows, but 5"),
        (right + right[1:2], "name 6 rows"),
        ([*right, (2, 3, 1)], "name 6 rows"),
        ([(1, 0, 3), (2, 5, 1), (2**40, 4, 1)], "another key"),
        ([(1, 0, 2), (2, 2, 1), *right[1:]], "another key"),
        ([(1, 0, 2), (1, 1, 1), *right[1:]], "given twice"),
        ([(1, 1, 3), *right[1:]], "another key"),
        ([*right[:2], (2**40, 6, 1)], "another key"),
        ([*right[:2], (0, 5, 1)], "another key"),
        ([*right, (1, 2**64 - 1, 2)], "no file has"),
        ([*right, (1, 0, 0)], "no file has"),
        ([*right, ("one", 0, 1)], "entry 4"),
    ]:
        assert words in refusal(StatusCode.INVALID_ARGUMENT, job.send, ("f", runs)), runs
    assert lake.parts == before
    job.send(("f", [(1, 2, 1), (1, 0, 2), *right[1:]]))
    assert job.commit(expected_files=1).row_count == 96


def test_entries_of_two_files_cannot_be_swapped(server, lake):
    job = Job(server, lake)
    write(lake.folder / "a", {"k": [1, 2]})
    write(lake.folder / "b", {"k": [2, 1]})
    refusal(
        StatusCode.INVALID_ARGUMENT, job.send, ("b", [(1, 0, 1), (2, 1, 1)]), ("a", [(2, 0, 1), (1, 1, 1)])
    )


def test_listed_job_must_add_every_new_file_and_the_server_fills_a_new_index(server, lake):
    lake.index()
    assert Job(server, lake, list_source=True).begun.done.version == 1
    assert "list_source" in refusal(StatusCode.FAILED_PRECONDITION, Job, server, lake, by=["tag"])
    lake.remove("00.parquet")
    lake.put("a.parquet")
    lake.put("b.parquet")
    job = Job(server, lake, list_source=True, by=["tag"])
    assert [(file.path, file.url) for file in job.files()] == [
        (name, str(lake.folder / name)) for name in ("a.parquet", "b.parquet")
    ]
    job.change(add=["a.parquet"])
    assert "b.parquet" in refusal(StatusCode.FAILED_PRECONDITION, job.commit)
    refusal(StatusCode.INVALID_ARGUMENT, job.change, add=["01.parquet"])
    refusal(StatusCode.INVALID_ARGUMENT, job.change, remove=["01.parquet"])
    job.send(("b.parquet", runs_of(lake.files["b.parquet"])))
    assert job.commit().version == 2
    lake.check()
    lake.check_by_tag()


def test_files_of_a_table_come_from_its_log(server, lake):
    shutil.rmtree(lake.folder)
    for mode in ("append", "overwrite"):
        deltalake.write_deltalake(lake.folder, pa.table({"k": [1], "mode": [mode]}), mode=mode)
    assert "is a table" in refusal(StatusCode.FAILED_PRECONDITION, Job, server, lake)
    job = Job(server, lake, list_source=True)
    (live,) = (file.path for file in job.files())
    (dead,) = {file.name for file in lake.folder.glob("*.parquet")} - {live}
    refusal(StatusCode.INVALID_ARGUMENT, job.change, add=[dead])
    job.send((live, [(1, 0, 1)]))
    job.commit()
    assert lake.rap.rows("get", lake.name, 1) == [{"k": 1, "mode": "overwrite"}]


def test_job_that_a_rollback_or_new_options_overtook_commits_nothing(server, lake):
    lake.index()
    for interfere in (lambda: lake.index("--order-by", "n"), lambda: lake.rap("rollback", lake.name)):
        job = Job(server, lake)
        job.change(remove=["00.parquet"])
        interfere()
        refusal(StatusCode.ABORTED, job.commit)
        job.abort()
        lake.check()
    assert "paused" in refusal(StatusCode.FAILED_PRECONDITION, Job, server, lake)


def test_files_outside_the_source_are_refused(server, lake, tmp_path):
    write(tmp_path / "secret", {"k": [1]})
    write(lake.rap.folder / "neighbour", {"k": [1]})
    refusal(StatusCode.PERMISSION_DENIED, Job, server, lake, source=str(tmp_path))
    job = Job(server, lake, source=f"{lake.folder}/0[01]*")
    (lake.folder / "00-link").symlink_to(tmp_path / "secret")
    for path in (
        "../neighbour",
        f"{lake.folder}/../neighbour",
        str(tmp_path / "secret"),
        "00-link",
        "02.parquet",
        "",
    ):
        refusal(StatusCode.PERMISSION_DENIED, job.change, add=[path])
    refusal(StatusCode.NOT_FOUND, job.change, add=["00-absent"])
    job.change(add=["00.parquet"])


def test_files_that_a_listing_skips_are_refused(server, lake):
    job = Job(server, lake, exclude=["private"])
    for path in ("_temporary/0/a.parquet", "day=1/.a.parquet", "day=1/private/a.parquet"):
        write(lake.folder / path, {"k": [1]})
        assert "hidden or excluded" in refusal(StatusCode.PERMISSION_DENIED, job.change, add=[path])
        refusal(StatusCode.PERMISSION_DENIED, job.send, (path, [(1, 0, 1)]))
    write(lake.folder / "_day=1/a.parquet", {"k": [1]})
    job.change(add=["_day=1/a.parquet"])


def test_requests_past_a_limit_are_refused(server, lake):
    job = Job(server, lake)
    assert "100000" in refusal(StatusCode.INVALID_ARGUMENT, job.change, add=["a"] * 100_001)
    assert "4096" in refusal(StatusCode.INVALID_ARGUMENT, job.change, add=["a" * 4097])
    assert "10000" in refusal(StatusCode.INVALID_ARGUMENT, Job, server, lake, exclude=["a"] * 10_001)


def test_streams_that_stay_open_keep_no_other_call_waiting(server, lake):
    job = Job(server, lake)
    holds = [queue.Queue() for _ in range(20)]
    calls = [job.stub.SendEntries.future(iter(hold.get, None)) for hold in holds]
    for hold in holds:
        hold.put(job.message("00.parquet", runs_of(lake.files["00.parquet"])))
    job.change(add=["01.parquet"])
    assert not any(call.done() for call in calls)
    for hold in holds:
        hold.put(None)
    assert [call.code() for call in calls] == [StatusCode.OK] * 20


def built_parts(lake, name):
    """The file table and the fragment that a job of `name` has made, as (Part, bytes)."""
    lake.rap("index", name, "--job=j", "--part=0/2")
    folder = lake.rap.catalog / name
    (run,) = pb.JobBatch.FromString((folder / "jobs/j/batches/part-0").read_bytes()).runs
    return [
        (part, (folder / f"fragments/{part.id:016x}").read_bytes())
        for part in (run.file_table, *run.fragments)
    ]


def test_fragments_that_do_not_match_their_files_are_refused(server, lake):
    """A twin dataset with another key makes sound fragments for the same file ids."""
    twin, stub = lake.name + "-twin", services.IngestServiceStub(server.channel)
    lake.index()
    lake.rap("index", twin, lake.folder, "--key", "n")
    lake.put("a.parquet")
    lake.put("b.parquet")
    table, fragment = built_parts(lake, lake.name)
    lake.rap("index", twin, "--job=j", "--part=1/2")
    plans = [lake.rap.catalog / name / "jobs/j/plan" for name in (lake.name, twin)]
    ours, theirs = (pb.JobPlan.FromString(plan.read_bytes()) for plan in plans)
    theirs.added[0].id = ours.added[0].id
    plans[1].write_bytes(theirs.SerializeToString())
    shutil.rmtree(plans[1].with_name("batches"))
    _, wrong_fragment = built_parts(lake, twin)
    before = lake.parts

    def send(*parts, part=0):
        names = {"dataset": lake.name, "job": "j", "part": part, "segment_size": 1 << 20}
        return stub.SendFragments(pb.SendFragmentsRequest(**names, data=data, end=end) for end, data in parts)

    flipped = (fragment[0], fragment[1][:20] + bytes([fragment[1][20] ^ 1]) + fragment[1][21:])
    for parts, words in [
        ([table, wrong_fragment], "in its entries"),
        ([table, flipped], "damaged"),
        ([fragment, table], "damaged"),
        ([table, (fragment[0], fragment[1][:-1])], "its end says"),
        ([table], "ends before"),
        ([table, fragment, fragment], "goes on"),
    ]:
        assert words in refusal(StatusCode.INVALID_ARGUMENT, send, *parts)
    assert "list of files" in refusal(StatusCode.INVALID_ARGUMENT, send, table, fragment, part=1)
    refusal(StatusCode.INVALID_ARGUMENT, send, table, fragment, part=2)
    assert lake.parts == before
    assert send(table, fragment).parts_done == 1
    lake.rap("index", lake.name, "--job=j", "--part=1/2")
    assert lake.check() == 2
