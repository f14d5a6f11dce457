"""Which signed tokens a server takes, and for how long."""

import base64
import hmac
import json
import ssl
import time

import grpc
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support import issuer, people
from support.certificates import Authority
from support.issuer import AUDIENCE, Signer, publish
from support.mock_server import MockServer
from support.people import code_of
from support.program import wait_until
from support.stubs import pb, services

ME = "person-1"
OPS = "ops-0123456789abcdef"
SIGNER = Signer()
RSA_KEY = rsa.generate_private_key(65537, 2048)
SIGNERS = [
    *(Signer("rsa", family + bits, RSA_KEY) for family in ("RS", "PS") for bits in ("256", "384", "512")),
    Signer("p384", "ES384", ec.generate_private_key(ec.SECP384R1())),
    Signer("p521", "ES512", ec.generate_private_key(ec.SECP521R1())),
]
WEAK = Signer("weak", "RS256", rsa.generate_private_key(65537, 1024))
EDWARDS = Signer("edwards", "EdDSA", ed25519.Ed25519PrivateKey.generate())
ENCRYPTING = Signer("encrypting")
SECRET = b"a shared secret of more than 32 bytes"


def base64url(data):
    data = json.dumps(data).encode() if isinstance(data, dict) else data
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def answer(server, token):
    """OK, or the message of an UNAUTHENTICATED."""
    try:
        assert people.get(server.channel, token=token) == people.rows_of(1)
    except grpc.RpcError as error:
        assert error.code().name == "UNAUTHENTICATED", error
        return error.details()
    return "OK"


@pytest.fixture(scope="module")
def server(module_rap):
    people.index(module_rap, "people")
    (module_rap.folder / "tokens").write_text(f"ops {OPS} read=*\n")
    keys = [each.jwk() for each in (Signer("spare"), SIGNER, SIGNERS[0], *SIGNERS[-2:], WEAK, EDWARDS)]
    keys += [ENCRYPTING.jwk(use="enc"), {"kty": "oct", "k": base64url(SECRET)}, {"kty": "RSA"}, 7]
    keys += [SIGNER.jwk(x="A=AA"), SIGNERS[0].jwk(n="A=AA")]
    keys[1]["x"] += "="  # Some issuers pad.
    publish(module_rap, *keys)
    return module_rap.serve(*issuer.flags("people"), "--tokens", "tokens", "--log-level", "debug")


@pytest.fixture
def lone(rap):
    people.index(rap, "people")
    publish(rap, SIGNER.jwk())
    return rap


def test_rsa_and_ecdsa_tokens_pass_beside_those_of_the_file(server):
    for signer in [SIGNER, *SIGNERS]:
        assert answer(server, signer.token(ME)) == answer(server, signer.token(ME, headers={})) == "OK"
    for claims in [{"aud": ["other", AUDIENCE]}, {"exp": 1e30}, {"exp": time.time() + 7200.5}, {"nbf": 1}]:
        assert answer(server, SIGNER.token(ME, **claims)) == "OK"
    assert people.get(server.channel, 2, token=OPS) == people.rows_of(2)
    wait_until(lambda: '"caller":"jwt"' in server.log and '"caller":"ops"' in server.log)
    assert "person-" not in server.log and "eyJ" not in server.log


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"exp": int(time.time()) - 1}, "has expired"),
        ({"exp": -1e30}, "has expired"),
        ({"exp": None}, "`exp`"),
        ({"exp": "9999999999"}, "`exp`"),
        ({"nbf": int(time.time()) + 7200}, "not valid yet"),
        ({"nbf": "now"}, "`nbf`"),
        *(({"iss": value}, "issuer") for value in (None, issuer.ISSUER[:-1], [issuer.ISSUER])),
        *(({"aud": value}, "audience") for value in (None, "RAP", ["other"], [], f"{AUDIENCE}\0")),
        *(({"sub": value}, "claim") for value in (None, "", [ME], True, 1.0, 2**64, -(2**63) - 1)),
        *(({"sub": ME + ending}, "claim") for ending in ("\0", "\ud800")),
        ({"sub": "k" * 513}, "too long"),
    ],
    ids=lambda value: ascii(list(value)) if isinstance(value, dict) else value,
)
def test_wrong_claim_is_named(server, claims, said):
    assert said in answer(server, SIGNER.token(**{"sub": ME} | claims))


def test_token_has_at_most_8192_bytes(server):
    tokens = [SIGNER.token(ME, note="n" * size) for size in range(5800, 6100)]
    within = max((token for token in tokens if len(token) <= 8192), key=len)
    past = min((token for token in tokens if len(token) > 8192), key=len)
    assert answer(server, within) == "OK"
    assert "is too long" in answer(server, past)


@pytest.mark.filterwarnings("ignore:The RSA key is")
def test_unsigned_and_wrongly_signed_tokens_are_refused(server):
    claims, stranger = issuer.claims_of(ME), Signer()
    header, payload, signature = SIGNER.token(ME).split(".")
    forms = (serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    confused = f"{base64url({'alg': 'HS256', 'kid': 'rsa'})}.{payload}"
    mac = hmac.digest(RSA_KEY.public_key().public_bytes(*forms), confused.encode(), "sha256")
    headers = [{"alg": "none"}, {"alg": "None"}, {"alg": 7}, {}, {"alg": "RS256", "kid": "first"}, b"[]"]
    with MockServer(lambda _: (200, {"keys": [stranger.jwk()]})) as elsewhere:
        for token in [
            *(f"{base64url(each)}.{payload}.{end}" for each in headers for end in ("", signature)),
            *(f"{header}.{payload}{end}" for end in ("", ".", ".AA", f".{base64url(bytes(64))}")),
            f"{header}.{base64url(claims | {'exp': 2**32})}.{signature}",
            f"{confused}.{base64url(mac)}",
            jwt.encode(claims, SECRET, "HS256"),
            stranger.token(ME),
            stranger.token(ME, headers={"jwk": stranger.jwk(), "jku": elsewhere.url}),
            SIGNER.token(ME, headers={"kid": "rsa"}),
            SIGNER.token(ME, headers={"crit": ["exp"], "exp": 1}),
            *(signer.token(ME) for signer in (WEAK, EDWARDS, ENCRYPTING)),
            *("A=AA.AAAA.AAAA", f"{header}.A=AA.{signature}", f"{header}.{payload}.A=AA"),
            *("..", "a.b.c", OPS + "0", None),
        ]:
            assert answer(server, token) != "OK", token
        assert not elsewhere.requests


def test_another_claim_can_hold_the_key(lone):
    server = lone.serve(*issuer.flags("people"), "--jwt-key-claim", "https://example.com/user")
    assert answer(server, SIGNER.token("person-2", **{"https://example.com/user": ME})) == "OK"
    assert "claim" in answer(server, SIGNER.token(ME))
    assert "needs a token" in answer(server, None)


def long_stream(channel, token):
    request = pb.BatchGetRequest(dataset="people", keys=[pb.Key(text=ME)] * 300_000)
    stub = services.LookupServiceStub(channel)
    return stub.Stream(pb.StreamRequest(batch_get=request), metadata=people.bearer(token))


def test_keys_of_a_file_rotate_and_a_removed_one_ends_its_streams(lone):
    server, second = lone.serve(*issuer.flags("people"), "--metrics-listen", "127.0.0.1:0"), Signer("second")
    old, new = SIGNER.token(ME), second.token(ME)
    assert answer(server, old) == "OK" != answer(server, new)
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        pages = long_stream(channel, old)
        assert not next(pages).last
        publish(lone, second.jwk(), SIGNER.jwk(use="sig"))
        wait_until(lambda: answer(server, new) == "OK")
        assert answer(server, old) == "OK" and not next(pages).last

        (lone.folder / "jwks.json").write_text("{")
        wait_until(lambda: server.metric("rap_reload_failing", kind="jwks"))
        assert answer(server, old) == "OK"

        publish(lone, second.jwk())
        wait_until(lambda: answer(server, old) != "OK")
        assert code_of(list, pages) == "UNAUTHENTICATED"
    assert answer(server, new) == "OK"
    publish(lone)
    wait_until(lambda: answer(server, new) != "OK")


def test_keys_at_a_url_are_fetched_again_for_a_new_signer(lone):
    second = Signer("second")
    replies = [(200, {"keys": [SIGNER.jwk()]})]
    with MockServer(lambda _: replies[-1]) as provider:
        flags = issuer.flags("people", jwks=f"{provider.url}/keys")
        server = lone.serve(*flags, "--allow-source", "lake", "--metrics-listen", "127.0.0.1:0")
        old, new = SIGNER.token(ME), second.token(ME)
        replies.append((404, ""))
        assert answer(server, old) == "OK" != answer(server, new)
        wait_until(lambda: server.metric("rap_reload_failing", kind="jwks"))
        assert answer(server, old) == "OK"

        replies.append((200, {"keys": [second.jwk()]}))
        wait_until(lambda: answer(server, new) == "OK")
        assert answer(server, old) != "OK"
        wait_until(lambda: not server.metric("rap_reload_failing", kind="jwks"))


def test_keys_come_only_from_a_trusted_host(lone):
    authority, context = Authority(lone.folder), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pair = authority.issue("login")
    context.load_cert_chain(pair.cert, pair.key)
    with MockServer(lambda _: (200, {"keys": [SIGNER.jwk()]}), tls=context) as provider:
        flags = issuer.flags("people", jwks=provider.url)
        assert "certificate" in lone.fails("serve", "--listen", "127.0.0.1:0", *flags)
        server = lone.serve(*flags, env={"SSL_CERT_FILE": str(authority.cert)})
        assert answer(server, SIGNER.token(ME)) == "OK"


def test_key_set_that_is_gone_shuts_signed_tokens_out_until_it_is_back(lone):
    server, token = lone.serve(*issuer.flags("people")), SIGNER.token(ME)
    (lone.folder / "jwks.json").unlink()
    wait_until(lambda: server.logged("the key set is gone; refusing every signed token"))
    assert answer(server, token) != "OK"
    publish(lone, SIGNER.jwk())
    wait_until(lambda: answer(server, token) == "OK")


def test_stream_that_nobody_reads_ends_at_exp(lone):
    server = lone.serve(*issuer.flags("people"))
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        # A loaded machine may need a longer life to get the first page.
        for life in (2, 8, 30, 90):
            refusals, expiry = len(server.logged("call refused")), time.time() + life
            pages = long_stream(channel, SIGNER.token(ME, exp=expiry))
            if code_of(next, pages) == "OK":
                break
        else:
            pytest.fail("no stream began")
        wait_until(lambda: time.time() > expiry and len(server.logged("call refused")) > refusals)
        with pytest.raises(grpc.RpcError, match="the token has expired"):
            list(pages)
        assert pages.code().name == "UNAUTHENTICATED"


def test_signed_tokens_count_as_authentication_beyond_loopback(lone):
    tls = Authority(lone.folder).issue("server").flags
    # The resolver reads this as 127.0.0.1, but to rap it is a name that others might reach.
    assert "warning" not in lone.serve(*tls, *issuer.flags("people"), listen="127.1:0").log
    assert "without TLS" in lone.fails("serve", "--listen", "127.1:0", *issuer.flags("people"), status=2)


def test_wrong_settings_stop_the_start(lone):
    def said(*flags, status=1):
        return lone.fails("serve", "--listen", "127.0.0.1:0", *flags, status=status)

    whole = issuer.flags("people")
    for flags in (whole[:-1], whole[2:], whole[:2] + whole[4:], ["--jwt-key-claim", "uid"]):
        assert "go together" in said(*flags, status=2)
    for datasets in (["*"], ["a,b"], ["people="], ["people", "people=id"]):
        assert "--jwt-dataset" in said(*issuer.flags(*datasets))
    assert "absent.json" in said(*issuer.flags("people", jwks="absent.json"))
    for text, cause in [
        (json.dumps(SIGNER.jwk()), "not a JSON Web Key Set"),
        (json.dumps({"keys": [WEAK.jwk(), EDWARDS.jwk()]}), "no key that may verify"),
        (json.dumps({"keys": [SIGNER.jwk()] * 101}), "at most 100 keys"),
        (" " * (1 << 20) + "{}", "at most 1 MB"),
    ]:
        (lone.folder / "jwks.json").write_text(text)
        assert cause in said(*whole)
    with MockServer(lambda _: (302, "", {"location": "/moved"})) as provider:
        assert "302" in said(*issuer.flags("people", jwks=provider.url))
        assert "https://" in said(*issuer.flags("people", jwks=provider.url.replace("127.0.0.1", "0x7f.1")))
        assert len(provider.requests) == 1
