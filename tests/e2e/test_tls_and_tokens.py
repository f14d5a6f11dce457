"""Certificates and tokens: what a server demands, and how it takes up new ones."""

import hashlib
import shutil

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import people, preload
from support.certificates import Authority
from support.people import code_of
from support.program import wait_until
from support.stubs import pb, services

TOKEN, NEW_TOKEN = "first-0123456789abcdef", "second-0123456789abcdef"

# The resolver reads this as 127.0.0.1, but to rap it is a name that others might reach.
NAMED_HOST = "127.1:0"


@pytest.fixture
def authority(rap):
    people.index(rap, "people")
    return Authority(rap.folder)


@pytest.fixture
def tokens(rap):
    path = rap.folder / "tokens"
    path.write_text(f"web {TOKEN} read=people\n")
    return path


def get_afresh(authority, server, own=None):
    with authority.channel(server.address, own) as channel:
        return people.get(channel)


def test_server_is_closed_beyond_loopback_unless_told(rap, authority, tokens):
    tls = authority.issue("server").flags
    for flags, missing in [([], "TLS"), (["--tokens", tokens], "TLS"), (tls, "authentication")]:
        assert f"without {missing}" in rap.fails("serve", "--listen", NAMED_HOST, *flags, status=2)
    assert "without TLS" in rap.fails("serve", env={"RAP_LISTEN": NAMED_HOST, "RAP_INSECURE": "0"}, status=2)

    assert "without TLS" in rap.serve("--insecure", listen=NAMED_HOST).log
    for flags in (["--tokens", tokens], ["--tls-client-ca", authority.cert]):
        assert "warning" not in rap.serve(*tls, *flags, listen=NAMED_HOST).log


def test_bad_file_stops_the_start_and_is_not_quoted(rap, authority, tokens):
    pair, other = authority.issue("server"), authority.issue("other")
    tokens.write_text(f"# callers\nweb {TOKEN} write=people\n")
    (rap.folder / "huge").write_text("#" * (4 << 20) + "\n")
    for flags, cause in [
        (["--tokens", "huge"], "4 MB"),
        (["--tokens", tokens], "line 2"),
        (["--tokens", "absent"], "absent"),
        (["--tls-cert", pair.cert, "--tls-key", other.key], "other.key"),
        (authority.issue("weak", key="rsa:512").flags, "too small"),
        (["--tls-cert", tokens, "--tls-key", pair.key], "tokens"),
        ([*pair.flags, "--tls-client-ca", tokens], "tokens"),
    ]:
        error = rap.fails("serve", "--listen", "127.0.0.1:0", *flags)
        assert cause in error
        assert TOKEN not in error


def test_command_line_client_checks_the_server_and_sends_its_token(rap, authority, tokens):
    server = rap.serve(*authority.issue("server", "DNS:rap.example", "rsa:2048").flags, "--tokens", tokens)
    get = ["get", "people", "person-1", "--server", server.address]
    trust = ["--tls-ca", authority.cert, "--tls-server-name", "rap.example"]
    token = {"RAP_TOKEN": TOKEN}
    assert rap.rows(*get, *trust, env=token) == people.rows_of(1)
    (rap.folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
    assert rap.rows(*get, *trust, "--token-file", "token") == people.rows_of(1)

    assert "RAP_TOKEN" in rap.fails(*get, *trust)
    assert "--tls-ca" in rap.fails(*get, env=token)
    stranger = Authority(rap.folder, "stranger")
    for doubt in (trust[:2], trust[2:], ["--tls-ca", stranger.cert, *trust[2:]]):
        assert "cannot reach" in rap.fails(*get, *doubt, env=token)


def test_health_port_needs_no_certificate(rap, authority):
    flags = [*authority.issue("server").flags, "--tls-client-ca", authority.cert]
    server = rap.serve(*flags, "--health-listen", "127.0.0.1:0")
    with grpc.insecure_channel(server.logged_address("health_address")) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == reply.SERVING
    get = ["get", "people", "person-1", "--server", server.address, "--tls-ca", authority.cert]
    assert rap.rows(*get, *authority.issue("client").flags) == people.rows_of(1)
    assert "--tls-cert" in rap.fails(*get)


def test_certificates_change_without_a_restart(rap, authority):
    pair, client = authority.issue("server"), authority.issue("client")
    clients = shutil.copy(authority.cert, rap.folder / "clients.crt")
    server = rap.serve(*pair.flags, "--tls-client-ca", clients, "--metrics-listen", "127.0.0.1:0")
    assert server.metric("rap_certificate_expiry_timestamp_seconds") > pair.cert.stat().st_mtime
    successor = Authority(rap.folder, "successor")
    new_pair, new_client = successor.issue("server"), successor.issue("client")

    with authority.channel(server.address, client) as kept:
        assert people.get(kept) == people.rows_of(1)
        shutil.copy(new_pair.cert, pair.cert)
        wait_until(lambda: server.metric("rap_reload_failing") == 1)
        assert get_afresh(authority, server, client) == people.rows_of(1)

        shutil.copy(successor.cert, clients)
        shutil.copy(new_pair.key, pair.key)
        wait_until(lambda: server.metric("rap_reload_failing") == 0)
        assert get_afresh(successor, server, new_client) == people.rows_of(1)
        assert code_of(get_afresh, successor, server, client) == "UNAVAILABLE"
        assert people.get(kept) == people.rows_of(1)


def test_router_takes_up_its_own_new_certificate_authority_and_token(rap, authority, tokens):
    def start_tiers(signer, token, shard="127.0.0.1:0", fetcher="127.0.0.1:0"):
        tokens.write_text(f"router {token} cluster=*\n")
        (rap.folder / "token").write_text(token)
        pair = signer.issue("tier")
        for source, name in [(pair.cert, "own.crt"), (pair.key, "own.key"), (signer.cert, "ca.crt")]:
            shutil.copy(source, rap.folder / name)
        flags = [*pair.flags, "--tls-client-ca", signer.cert, "--tokens", tokens]
        return rap.start("shard", "--shard=0/1", *flags, listen=shard), rap.start(
            "fetcher", *flags, listen=fetcher
        )

    shard, fetcher = start_tiers(authority, TOKEN)
    flags = ["--tls-peer-cert=own.crt", "--tls-peer-key=own.key", "--tls-ca=ca.crt", "--token-file=token"]
    router = rap.start("router", "--shard", shard.address, "--fetcher", fetcher.address, *flags)
    assert people.get(router.channel) == people.rows_of(1)
    shard.stop()
    fetcher.stop()
    start_tiers(Authority(rap.folder, "successor"), NEW_TOKEN, shard.address, fetcher.address)
    wait_until(lambda: code_of(people.get, router.channel) == "OK")


@pytest.mark.parametrize("revoked", ["", f"# old {NEW_TOKEN} read=*\n"])
def test_a_mistake_on_one_line_does_not_undo_a_revocation(rap, tokens, revoked):
    people.index(rap, "people")
    tokens.write_text(f"web {TOKEN} read=*\nold {NEW_TOKEN} read=*\n")
    server = rap.serve("--tokens", tokens)
    assert code_of(people.get, server.channel, token=NEW_TOKEN) == "OK"
    tokens.write_text(f"web {TOKEN} raed=*\n{revoked}")
    wait_until(lambda: server.logged("cannot reload; keeping the old"))
    assert code_of(people.get, server.channel, token=TOKEN) == "OK"
    assert code_of(people.get, server.channel, token=NEW_TOKEN) == "UNAUTHENTICATED"


def test_tokens_change_without_a_restart_and_are_never_logged(rap, tokens):
    people.index(rap, "people")
    server = rap.serve("--tokens", tokens, "--log-level", "debug")

    def codes():
        return [code_of(people.get, server.channel, token=token) for token in (TOKEN, NEW_TOKEN)]

    assert codes() == ["OK", "UNAUTHENTICATED"]
    tokens.write_text(f"web {NEW_TOKEN}\n")
    wait_until(lambda: server.logged("cannot reload; keeping the old"))
    assert codes() == ["OK", "UNAUTHENTICATED"]

    # The kubelet changes a Secret by moving a link.
    digest = hashlib.sha256(NEW_TOKEN.encode()).hexdigest()
    (rap.folder / "next").write_text(f"\ufeffapp sha256:{digest} READ=*\r\n\r\n")
    (rap.folder / "link").symlink_to("next")
    (rap.folder / "link").replace(tokens)
    wait_until(lambda: codes() == ["UNAUTHENTICATED", "OK"])
    assert {entry["caller"] for entry in server.logged("call")} == {"web", "app"}
    assert not any(secret in server.log for secret in (TOKEN, NEW_TOKEN, digest))


def test_revoked_token_ends_its_stream(rap, tokens):
    people.index(rap, "people")
    server = rap.serve("--tokens", tokens)
    keys = [pb.Key(text="person-2")] * 1_000_000
    request = pb.StreamRequest(batch_get=pb.BatchGetRequest(dataset="people", keys=keys))
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        pages = services.LookupServiceStub(channel).Stream(request, metadata=people.bearer(TOKEN))
        assert not next(pages).last
        tokens.write_text("")
        wait_until(lambda: server.logged("reloaded"))
        assert code_of(list, pages) == "UNAUTHENTICATED"


def test_unknown_dataset_names_no_other_to_a_confined_caller(rap, tokens):
    people.index(rap, "salaries")
    tokens.write_text(f"web {TOKEN} read=salarie\nops {NEW_TOKEN} read=*\n")
    get = ["get", "salarie", "x", "--server", rap.serve("--tokens", tokens).address]
    assert "salaries" not in rap.fails(*get, env={"RAP_TOKEN": TOKEN})
    assert "salaries" in rap.fails(*get, env={"RAP_TOKEN": NEW_TOKEN})


def test_openssl_outlasts_the_exit_handlers(rap, authority):
    """gRPC's threads run until the process is gone, and may be in a handshake."""
    server = rap.serve(*authority.issue("server").flags, env=preload.environment("late_tls"))
    server.stop()
    assert "OpenSSL is usable" in server.log
