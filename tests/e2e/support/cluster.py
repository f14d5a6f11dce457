"""A cluster of real processes on loopback."""

import contextlib
import os
import signal

from support.program import wait_until
from support.stubs import pb, services


class Member:
    """A shard or fetcher that keeps its address and data folder when it is started again."""

    def __init__(self, rap, *arguments, listen="127.0.0.1:0", data=None):
        self._rap, self.address, self.data = rap, listen, data
        self._arguments = [*arguments, *(["--data-dir", data] if data else [])]
        self.start()

    def start(self, **options):
        self.server = self._rap.start(*self._arguments, listen=self.address, **options)
        self.address = self.server.address


@contextlib.contextmanager
def frozen(*members):
    for member in members:
        member.server.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, member.server.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        for member in members:
            member.server.process.send_signal(signal.SIGCONT)


def start_shards(rap, count, replicas, *options):
    """The replicas of each shard."""

    def start(shard):
        data = rap.folder / f"data-{len(rap.servers)}"
        return Member(rap, "shard", "--shard", f"{shard}/{count}", *options, data=data)

    return [[start(shard) for _ in range(replicas)] for shard in range(count)]


def start_router(rap, shards, fetchers, *options, **start_options):
    flags = [f"--shard={','.join(replica.address for replica in shard)}" for shard in shards]
    flags += [f"--fetcher={fetcher.address}" for fetcher in fetchers]
    return rap.start("router", *flags, *options, **start_options)


def replicas_of(router, dataset=""):
    """What a router knows, by address."""
    reply = services.ClusterServiceStub(router.channel).ListReplicas(pb.ListReplicasRequest(dataset=dataset))
    return {replica.address: replica for replica in reply.replicas}


def settle(router):
    """Waits until a router finds every replica ready."""
    wait_until(
        lambda: {each.state for each in replicas_of(router).values()} == {pb.REPLICA_STATE_READY},
        "every replica to be ready",
    )


class Cluster:
    def __init__(self, rap, *options, shards=3, replicas=2, fetchers=2):
        self.shards = start_shards(rap, shards, replicas, *options)
        self.fetchers = [Member(rap, "fetcher", *options) for _ in range(fetchers)]
        self.members = [replica for shard in self.shards for replica in shard] + self.fetchers
        self.router = start_router(rap, self.shards, self.fetchers, *options)
        self.lookups = services.LookupServiceStub(self.router.channel)
        settle(self.router)
