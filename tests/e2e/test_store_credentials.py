"""Roles, sign-ins and federation, against stand-ins for their issuers and for the AWS CLI."""

import base64
import contextlib
import hashlib
import itertools
import json
import threading
import time
from urllib.parse import unquote

import grpc
import pytest

from support import typed_rows
from support.cloud import ROWS, new_cloud, user_of, variables, write, xml
from support.program import PATIENCE_S, wait_until
from support.stores import signature
from support.stubs import pb, services

EXPIRED, FRESH = "2020-01-01T00:00:00Z", "2099-01-01T00:00:00Z"


@pytest.fixture
def cloud(rap, tmp_path):
    """Only programs that a test writes are on the PATH."""
    with new_cloud(rap) as server:
        rap.env["PATH"] = str(tmp_path / "bin")
        yield server


def program(path, script):
    write(path, f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def keys_of(cloud, name):
    return "".join(f"{key.lower()} = {value}\n" for key, value in variables(cloud.issue(name)).items())


def sts_error(status, code, message=""):
    return status, xml("ErrorResponse", Error=f"<Code>{code}</Code><Message>{message}</Message>")


def sts_answer(cloud, request):
    action = request.form["Action"]
    result = xml("Credentials", **cloud.issue(request.form["RoleArn"].rpartition("/")[2]))
    return 200, xml(f"{action}Response", **{f"{action}Result": result})


def web_identity(tmp_path):
    return {"AWS_WEB_IDENTITY_TOKEN_FILE": write(tmp_path / "jwt", "secret"), "AWS_ROLE_ARN": "arn:role/web"}


# ---- Renewal ----


def test_sts_is_asked_again_after_the_passing_errors_that_it_sends_as_400(rap, cloud, tmp_path):
    errors = [sts_error(400, "Throttling"), sts_error(400, "IDPCommunicationError")]
    cloud.routes["/"] = lambda request: errors.pop() if errors else sts_answer(cloud, request)
    assert user_of(rap, cloud, RAP_STORE_ATTEMPTS="3", **web_identity(tmp_path)) == "web"


def test_credentials_are_fetched_once_however_short_the_deadlines(rap, cloud, tmp_path):
    rap("index", "t", "s3://lake/f", "--key", "id", env=variables(cloud.issue("key")))
    may_answer = threading.Event()
    cloud.routes["/"] = lambda request: may_answer.wait(PATIENCE_S) and sts_answer(cloud, request)
    server = rap.serve(env=web_identity(tmp_path))
    stub, request = (
        services.LookupServiceStub(server.channel),
        pb.GetRequest(dataset="t", key=pb.Key(text="1")),
    )

    def issuer_calls_after_a_short_lookup():
        with contextlib.suppress(grpc.RpcError):
            stub.Get(request, timeout=0.1)
        return sum(each.path == "/" for each in cloud.requests)

    wait_until(issuer_calls_after_a_short_lookup)
    assert [issuer_calls_after_a_short_lookup() for _ in range(3)] == [1] * 3
    may_answer.set()
    assert typed_rows.json_rows(stub.Get(request, timeout=PATIENCE_S)) == ROWS
    assert issuer_calls_after_a_short_lookup() == 1


def test_an_idle_server_renews_and_a_stuck_renewal_holds_up_no_lookup(rap, cloud):
    rap("index", "t", "s3://lake/f", "--key", "id", env=variables(cloud.issue("key")))
    asked, is_stuck, is_over = itertools.count(), threading.Event(), threading.Event()

    def agent(request):
        if next(asked) == 0:
            return cloud.issue_json("pod", lifetime=8)
        is_stuck.set()
        return is_over.wait(PATIENCE_S) and cloud.issue_json("pod")

    cloud.routes["/agent"] = agent
    server = rap.serve("--cache", "0", env={"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.url}/agent"})
    assert rap.rows("get", "t", 1, "--server", server.address) == ROWS
    assert is_stuck.wait(PATIENCE_S)
    if time.time() > cloud.issued[cloud.used[-1]] - 3:
        is_over.set()  # This machine is so slow that the first ones are running out.
    assert rap.rows("get", "t", 1, "--server", server.address) == ROWS
    is_over.set()


# ---- AWS ----


def test_a_profile_takes_its_role_through_a_chain_of_sources(rap, cloud, tmp_path):
    trusts = {"first": "base", "second": "first", "own": "ownkey", "outer": "variables"}

    def sts(request):
        key_id, scope = cloud.signer(request)
        role, form = request.form["RoleArn"].rpartition("/")[2], request.form
        is_trusted = key_id and key_id.rstrip("0123456789") == trusts.get(role) and "/sts/" in scope
        if is_trusted and (role != "second" or form.get("ExternalId") == "a b"):
            return sts_answer(cloud, request)
        return sts_error(403, "AccessDenied", "User: u is not authorized to perform: sts:AssumeRole")

    def role(name, source, more=""):
        return f"[profile {name}]\nrole_arn = arn:role/{name}\nsource_profile = {source}\n{more}"

    cloud.routes["/"] = sts
    write(tmp_path / ".aws/credentials", f"[base]\n{keys_of(cloud, 'base')}[own]\n{keys_of(cloud, 'ownkey')}")
    config = role("first", "base") + role("second", "first", "external_id = a b\n") + role("own", "own")
    config += role("denied", "base") + role("loop", "pool") + role("pool", "loop") + role("lost", "nobody")
    config += role("outer", "", "credential_source = Environment\n") + role('"two words"', "base")
    write(tmp_path / ".aws/config", config)
    for name in ("first", "second", "own"):
        assert user_of(rap, cloud, AWS_PROFILE=name) == name
    for name, reason in [
        ("denied", "not authorized to perform: sts:AssumeRole"),
        ("two words", "not authorized"),
        ("loop", "form a loop"),
        ("lost", "no AWS profile 'nobody'"),
        ("outer", "'Environment' has no credentials"),
    ]:
        assert reason in rap.fails("cat", "s3://lake/f", env={"AWS_PROFILE": name})


def test_a_chain_has_at_most_16_roles(rap, cloud, tmp_path):
    cloud.routes["/"] = lambda request: sts_answer(cloud, request)
    write(tmp_path / ".aws/credentials", f"[0]\n{keys_of(cloud, 'base')}")
    roles = [f"[profile {n}]\nrole_arn = arn:role/link\nsource_profile = {n - 1}\n" for n in range(1, 18)]
    write(tmp_path / ".aws/config", "".join(roles))
    assert user_of(rap, cloud, AWS_PROFILE="16") == "link"
    assert "more than 16 roles" in rap.fails("cat", "s3://lake/f", env={"AWS_PROFILE": "17"})


def stand_in_for_the_cli(cloud, tmp_path, profile):
    wanted = f"configure export-credentials --format=process --profile={profile}"
    answer = json.dumps(cloud.issue("cli") | {"Version": 1})
    program(tmp_path / "bin" / "aws", f"[ \"$*\" = '{wanted}' ] && echo '{answer}'")


@pytest.mark.parametrize(
    ("settings", "cache_key"),
    [
        (
            "sso_session = firm\n[sso-session firm]\nsso_region = eu-west-1\nsso_start_url = https://s\n",
            "firm",
        ),
        ("sso_region = eu-west-1\nsso_start_url = https://s\n", "https://s"),
    ],
)
def test_single_sign_on_uses_the_cached_token_and_then_the_cli(rap, cloud, tmp_path, settings, cache_key):
    def portal(request):
        if request.headers["x-amz-sso_bearer_token"] != "secret-sso":
            return 401, {"message": "Session token not found or invalid"}
        assert request.form == {"account_id": "1", "role_name": "reader"}
        keys = {name[0].lower() + name[1:]: value for name, value in cloud.issue("sso").items()}
        return 200, {"roleCredentials": keys | {"expiration": int(time.time() + 3600) * 1000}}

    cloud.routes["/federation/credentials"] = portal
    write(tmp_path / ".aws/config", f"[default]\nsso_account_id = 1\nsso_role_name = reader\n{settings}")
    cache = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(cache_key.encode()).hexdigest()}.json"
    write(cache, json.dumps({"accessToken": "secret-sso", "expiresAt": FRESH}))
    assert user_of(rap, cloud) == "sso"
    for token, expiry in [("secret-revoked", FRESH), ("secret-sso", EXPIRED)]:
        write(cache, json.dumps({"accessToken": token, "expiresAt": expiry}))
        said = rap.fails("cat", "s3://lake/f")
        assert "aws sso login --profile default" in said
        assert "secret" not in said
    stand_in_for_the_cli(cloud, tmp_path, "default")
    assert user_of(rap, cloud) == "cli"


def test_aws_login_uses_the_cached_keys_and_then_the_cli(rap, cloud, tmp_path):
    session = "arn:aws:iam::1:user/u"
    write(tmp_path / ".aws/config", f"[default]\nlogin_session = {session}\n")
    cache = tmp_path / ".aws/login/cache" / f"{hashlib.sha256(session.encode()).hexdigest()}.json"
    keys = {name[0].lower() + name[1:]: value for name, value in cloud.issue("login").items()}
    write(cache, json.dumps({"accessToken": keys | {"expiresAt": FRESH}}))
    assert user_of(rap, cloud) == "login"
    write(cache, json.dumps({"accessToken": keys | {"expiresAt": EXPIRED}}))
    assert "aws login --profile default" in rap.fails("cat", "s3://lake/f")
    stand_in_for_the_cli(cloud, tmp_path, "default")
    assert user_of(rap, cloud) == "cli"


# ---- Google ----

AUDIENCE = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/x"


def is_signed_for_google(token):
    """Whether it is a GetCallerIdentity request that AWS would accept."""
    request = json.loads(unquote(token))
    headers = {header["key"]: header["value"] for header in request["headers"]}
    credential, _, given = headers.pop("Authorization").split("=", 1)[1].split(",")
    key_id, scope = credential.split("/", 1)
    target = request["url"].removeprefix("https://sts.eu-west-1.amazonaws.com")
    right = signature(f"secret-{key_id}", scope, request["method"], target, headers)
    return given == f"Signature={right}" and headers["x-goog-cloud-target-resource"] == AUDIENCE


@pytest.fixture
def google(rap, cloud, tmp_path):
    """Returns a function that saves a file of credentials, and gives the variable that names it."""

    def sts(request):
        form, basic = request.form, "Basic " + base64.b64encode(b"c:s").decode()
        if form["grant_type"] == "refresh_token":
            return cloud.issue_bearer("person") if request.headers["Authorization"] == basic else (401, "")
        token = form["subject_token"]
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
        assert (form["audience"], form["subject_token_type"]) == (AUDIENCE, "urn:type")
        if token == "secret-jwt" or (token.startswith("%7B") and is_signed_for_google(token)):
            return cloud.issue_bearer("wide" if "cloud-platform" in form["scope"] else "federated")
        return 400, {"error": "invalid_grant", "error_description": f"cannot parse {token}"}

    def iam(request):
        body, holder = json.loads(request.body), request.headers["Authorization"]
        if "token-wide" in holder or ("token-user" in holder and body["delegates"] == ["d"]):
            assert "devstorage" in body["scope"][0]
            return 200, {"accessToken": cloud.issue("account")["SessionToken"], "expireTime": FRESH}
        return 403, {"error": {"status": "PERMISSION_DENIED", "message": "Permission was denied on it"}}

    cloud.routes |= {"/v1/token": sts, "/a@b:generateAccessToken": iam}
    cloud.routes["/token"] = lambda request: cloud.issue_bearer("user")
    return lambda file: {"GOOGLE_APPLICATION_CREDENTIALS": write(tmp_path / "adc.json", json.dumps(file))}


def external(cloud, **source):
    file = {"type": "external_account", "audience": AUDIENCE, "subject_token_type": "urn:type"}
    return file | {"token_url": f"{cloud.url}/v1/token", "credential_source": source}


def test_an_external_account_takes_its_token_from_any_source(rap, cloud, google, tmp_path):
    cloud.routes["/issuer"] = lambda request: (200, {"value": request.headers["X-Asks"] + "-jwt"})
    answer = json.dumps({"version": 1, "success": True, "id_token": "secret-jwt"})
    script = f"[ $GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE = {AUDIENCE} ] && echo '{answer}'"
    executable = {"executable": {"command": program(tmp_path / "issue", script)}}
    as_json = {"type": "json", "subject_token_field_name": "value"}
    verify = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
    env = variables(cloud.issue("key")) | {"AWS_REGION": "eu-west-1"}
    env["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
    most_headers = {"X-Asks": "secret"} | {f"X-{n}": "1" for n in range(7)}
    for source in [
        {"file": write(tmp_path / "jwt", "secret-jwt\n")},
        {"url": f"{cloud.url}/issuer", "headers": most_headers, "format": as_json},
        executable,
        {"environment_id": "aws1", "regional_cred_verification_url": verify},
    ]:
        assert user_of(rap, cloud, "gs://lake/f", **google(external(cloud, **source)), **env) == "federated"

    for source, reason in [
        (executable, "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"),
        ({"file": write(tmp_path / "jwt", "secret-of-a-stranger")}, "invalid_grant"),
        ({"file": write(tmp_path / "empty", "")}, "no valid token"),
        ({"url": f"{cloud.url}/issuer", "headers": most_headers | {"X-7": "1"}}, "more than 8 headers"),
        ({"certificate": {}}, "credential_source is not"),
    ]:
        said = rap.fails("cat", "gs://lake/f", env=google(external(cloud, **source)))
        assert reason in said
        assert "secret" not in said


def test_a_service_account_is_impersonated(rap, cloud, google, tmp_path):
    account = {"service_account_impersonation_url": f"{cloud.url}/a@b:generateAccessToken"}
    federated = external(cloud, file=write(tmp_path / "jwt", "secret-jwt"))
    assert user_of(rap, cloud, "gs://lake/f", **google(federated | account)) == "account"

    user = {"type": "authorized_user", "refresh_token": "r", "token_uri": f"{cloud.url}/token"}
    file = account | {"type": "impersonated_service_account", "source_credentials": user}
    assert user_of(rap, cloud, "gs://lake/f", **google(file | {"delegates": ["d"]})) == "account"
    said = rap.fails("cat", "gs://lake/f", env=google(file | {"delegates": ["other"]}))
    assert "Permission was denied on it" in said
    assert "iam.serviceAccounts.getAccessToken" in said


def test_a_workforce_user_refreshes_a_token(rap, cloud, google):
    file = {"type": "external_account_authorized_user", "token_url": f"{cloud.url}/v1/token"}
    file |= {"client_id": "c", "client_secret": "s", "refresh_token": "r"}
    assert user_of(rap, cloud, "gs://lake/f", **google(file)) == "person"
