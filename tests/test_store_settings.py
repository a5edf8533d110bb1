"""Endpoints and credentials, as each vendor's own client finds them."""

import base64
import datetime
import ipaddress
import json
import ssl
import sys
import time
from urllib.parse import parse_qsl, unquote

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from stores import KEYS, Answers, Azure, Files, as_json, at_first

pytest_plugins = ["store_fixtures"]

READ = 'read_lines("s3://b/a.txt")'
WRITE = 'io.write_file("s3://b/new.txt", "new")'


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


@pytest.fixture
def bucket(serve):
    return serve(Files({"/b/a.txt": b"right\n"}))


@pytest.fixture
def key():
    return rsa.generate_private_key(65537, 2048)


def pem_of(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


SERVICES = "[services own]\ns3 =\n  endpoint_url = {right}\ndynamodb =\n  endpoint_url = {wrong}\n"
ENDPOINTS = {
    "services": ("[default]\nendpoint_url = {wrong}\nservices = own\n" + SERVICES, {}),
    "another service's": (
        "[default]\nendpoint_url = {right}\nservices = x\n[services x]\nsts =\n endpoint_url={wrong}",
        {},
    ),
    "a group": ("[default]\nendpoint_url = {right}\nsts =\n  endpoint_url = {wrong}\n", {}),
    "after a group": ("[default]\ns3 =\n  max_queue_size = 9\nendpoint_url = {right}\n", {}),
    "comments": ("; a\n[default] # b\n  # endpoint_url = {wrong}\nendpoint_url = {right} # c\nregion = x ; d\n", {}),
    "empty settings": ("[default]\nregion =\nservices =\nca_bundle =\nrole_arn =\nendpoint_url = {right}\n", {}),
    "from Windows": ("\ufeff[default]\r\n  Region: eu-west-1\r\n  endpoint_url={right}\r\n", {}),
    "a quoted name": ('[profile "a b"]\nendpoint_url = {right}\n[a b]\nendpoint_url = {wrong}', {"AWS_PROFILE": "a b"}),
    "empty variables": (
        "[default]\nendpoint_url = {right}\n",
        dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_PROFILE", "AWS_CA_BUNDLE"], ""),
    ),
    "the variable": (
        "[default]\nservices = s\n[services s]\ns3 =\n endpoint_url={wrong}",
        {"AWS_ENDPOINT_URL": "{right}"},
    ),
    "S3's variable": ("", {"AWS_ENDPOINT_URL": "{wrong}", "AWS_ENDPOINT_URL_S3": "{right}"}),
}


@pytest.mark.parametrize("case", ENDPOINTS)
def test_the_endpoint_of_s3(shell, serve, bucket, case):
    wrong = serve(Files({"/b/a.txt": b"wrong\n"}))
    config, variables = ENDPOINTS[case]
    shell.put(".aws/config", config.format(right=bucket.url, wrong=wrong.url))
    shell.env |= KEYS | {name: value.format(right=bucket.url, wrong=wrong.url) for name, value in variables.items()}
    assert shell.values(f"{WRITE}; {READ}") == ["right"]
    assert bucket.files["/b/new.txt"] == b"new" and wrong.requests == []


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[default]\nservices = absent\n", "`services` section"),
        ("[default]\nregion = x\ndummysecret\n", "line 3 of"),
        ("[default]\nendpoint_url = localhost:9000\n", "https://HOST"),
        ("[default]\nca_bundle = absent.pem\n", "absent.pem"),
    ],
)
def test_a_broken_profile_is_named(shell, config, cause):
    shell.put(".aws/config", config)
    shell.env |= KEYS
    error = shell.error(READ)
    assert cause in error and "dummysecret" not in error


@pytest.mark.parametrize(
    ("variables", "url", "host"),
    [
        (
            {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true", "AWS_ENDPOINT_URL": "https://x"},
            "s3",
            "s3.us-east-1.amazonaws.com",
        ),
        ({"AWS_REGION": "cn-north-1"}, "s3", "s3.cn-north-1.amazonaws.com.cn"),
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, "s3", "b.s3-fips.us-east-1.amazonaws.com"),
        ({"AZURE_STORAGE_CONNECTION_STRING": "AccountName=me;AccountKey=ZHVtbXk="}, "az", "me.blob.core.windows.net"),
        (
            {"AZURE_STORAGE_CONNECTION_STRING": "accountname=me;AccountKey=ZHVtbXk=;EndpointSuffix=core.example;"},
            "az",
            "me.blob.core.example",
        ),
    ],
)
def test_the_vendors_own_hosts(shell, serve, variables, url, host):
    """A proxy on the loopback notes the host that is asked for, and goes no further."""
    proxy = serve(Answers(lambda request: (403, {}, b"")))
    shell.env |= KEYS | variables | {"HTTPS_PROXY": proxy.url, "TFP_STALL_SECONDS": "0.1"}
    shell.error(f'read_lines("{url}://b/a.txt")')
    shell.error(f'io.write_file("{url}://b/a.txt", "")')
    assert set(proxy.paths()) == {f"{host}:443"}


def certificate_for(key, address, days):
    """As `openssl req -x509` makes it: self-signed, and marked as an authority's."""
    name = x509.Name.from_rfc4514_string("CN=store")
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, end - datetime.timedelta(9), end)
    builder = builder.add_extension(x509.BasicConstraints(True, None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


@pytest.mark.parametrize("case", ["good", "other host", "expired", "other bundle", "no bundle"])
def test_a_bundle_of_certificates(shell, bucket, key, case):
    own = certificate_for(key, "127.0.0.2" if case == "other host" else "127.0.0.1", -1 if case == "expired" else 1)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(shell.put("server.pem", own + pem_of(key)))
    bucket.socket = context.wrap_socket(bucket.socket, server_side=True)
    shell.env |= KEYS | {"AWS_ENDPOINT_URL": bucket.url.replace("http", "https")}
    if case != "no bundle":
        other = certificate_for(rsa.generate_private_key(65537, 2048), "127.0.0.1", 1)
        shell.env["AWS_CA_BUNDLE"] = shell.put("bundle.pem", other if case == "other bundle" else other + own)
    if case == "good":
        assert shell.values(f"{WRITE}; {READ}") == ["right"]
    else:
        assert "not trusted" in shell.error(READ) and bucket.requests == []


def keys_named(name, seconds=3600):
    return {"AccessKeyId": name, "SecretAccessKey": "s", "Token": "t", "Expiration": in_seconds(seconds)}


@pytest.mark.parametrize("token", [None, "variable", "file"])
def test_a_containers_keys(shell, serve, bucket, token):
    agent = serve(Answers(lambda request: as_json(keys_named("CONTAINER"))))
    agent.fault = at_first(1, (500, {}, b""))
    shell.env |= {"AWS_ENDPOINT_URL": bucket.url, "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{agent.url}/keys"}
    shell.env |= {"AWS_ACCESS_KEY_ID": "", "AWS_CONTAINER_AUTHORIZATION_TOKEN": "variable" if token else ""}
    if token == "file":
        shell.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = shell.put("token", "file\n")
    assert shell.values(f"{WRITE}; {READ}") == ["right"]
    assert all("=CONTAINER/" in headers["authorization"] for *_, headers in bucket.requests)
    assert len(agent.requests) == 2 and agent.last_header("authorization") == token


def test_a_machines_keys_and_a_web_identity(shell, serve, bucket):
    def answer(request):
        if request.command == "POST":
            assert dict(parse_qsl(request.body.decode()))["WebIdentityToken"] == "pod"
            keys = "".join(f"<{name}>{value}</{name}>" for name, value in keys_named("POD").items())
            result = (
                f"<AssumeRoleWithWebIdentityResult><Credentials>{keys}</Credentials></AssumeRoleWithWebIdentityResult>"
            )
            return 200, {}, f"<Response>{result}</Response>".encode()
        if request.command == "PUT":
            return 200, {}, b"session"
        assert request.headers["X-aws-ec2-metadata-token"] == "session"
        return as_json(keys_named("MACHINE")) if request.path.endswith("/role") else (200, {}, b"role")

    aws = serve(Answers(answer))
    shell.env |= {"AWS_ENDPOINT_URL": bucket.url, "AWS_ENDPOINT_URL_STS": aws.url}
    shell.env |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": aws.url, "AWS_EC2_METADATA_DISABLED": "false"}
    assert shell.values(READ) == ["right"] and "=MACHINE/" in bucket.last_header("authorization")
    shell.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": shell.put("token", "pod"), "AWS_ROLE_ARN": "arn:dummy"}
    assert shell.values(READ) == ["right"] and "=POD/" in bucket.last_header("authorization")


@pytest.mark.parametrize(("life", "failures"), [(8, 100), (0, 2)])
def test_a_failed_renewal(shell, serve, bucket, life, failures):
    """Keys that are still good serve on, and those that have expired are waited for."""
    agent = serve(Answers(lambda request: as_json(keys_named(f"KEY{len(agent.requests)}", life))))
    agent.fault = lambda request: (500, {}, b"") if 1 < len(agent.requests) <= 1 + failures else None
    due = []

    def fail_until_renewal_is_due(request):
        # So some request is signed after that time, however many were under way at once.
        due.append(time.time() + life * 0.5)
        if (wait := due[0] - time.time()) > 0:
            time.sleep(wait)
            return 503, {}, b""

    bucket.fault = fail_until_renewal_is_due
    shell.env |= {"AWS_ENDPOINT_URL": bucket.url, "AWS_CONTAINER_CREDENTIALS_FULL_URI": agent.url}
    shell.env["TFP_STALL_SECONDS"] = "10"
    assert shell.values(READ) == ["right"] and len(agent.requests) > 1
    assert ("=KEY1/" in bucket.last_header("authorization")) == (life > 0)


def test_a_credential_process_that_fails_is_named(shell, bucket):
    shell.put(".aws/config", f"[default]\ncredential_process = {sys.executable} -c \"print('dummysecret'); exit(3)\"")
    shell.env["AWS_ENDPOINT_URL"] = bucket.url
    error = shell.error(READ)
    assert "exit status: 3" in error and "dummysecret" not in error and bucket.requests == []


@pytest.mark.parametrize("way", ["header", "body", "bucket only"])
def test_buckets_in_several_regions(shell, serve, way):
    store = serve(Files({"/eu-west-1/a.txt": b"1\n", "/ap-south-1/a.txt": b"2\n"}))

    def redirect(request):
        region = request.path.split("/")[1]
        if f"/{region}/s3/" in request.headers["Authorization"]:
            return None
        headers = {"x-amz-bucket-region": region} if way == "header" or request.path == f"/{region}" else {}
        return (
            (400, headers, f"<Error><Region>{region}</Region></Error>".encode())
            if way == "body"
            else (301, headers, b"")
        )

    store.fault = redirect
    shell.env |= KEYS | {"AWS_ENDPOINT_URL": store.url}
    script = 'io.write_file("s3://sa-east-1/a.txt", "3"); read_lines("s3://{eu-west-1,ap-south-1,sa-east-1}/a.txt")'
    assert shell.values(script) == ["1", "2", "3"]
    assert len(store.paths("eu-west-1")) <= 4


@pytest.mark.parametrize("signature", ["sv=1&sig=a%2Bb%3D", "?sv=1&sig=a%2Bb%3D"])
def test_azures_shared_access_signature(shell, serve, signature):
    azure = serve(Azure({"/box/a.txt": b"old\n"}))
    shell.env["AZURE_STORAGE_CONNECTION_STRING"] = f"BlobEndpoint={azure.url}/; SharedAccessSignature={signature};"
    shell.env["AZURE_STORAGE_KEY"] = "b3RoZXI="
    assert shell.values('io.write_file("az://box/b.txt", "new"); read_lines("az://box/*.txt")') == ["old", "new"]
    assert all(path.endswith("sv=1&sig=a%2Bb%3D") and "authorization" not in own for _, path, own in azure.requests)
    azure.fault = lambda request: (403, {"x-ms-error-code": "AuthenticationFailed"}, request.path.encode())
    error = shell.error('read_lines("az://box/*.txt")')
    assert "AuthenticationFailed" in error and "sig=" not in error


def test_azures_emulator(shell, serve):
    azure = serve(Azure({}))
    shell.env |= {
        "AZURE_STORAGE_CONNECTION_STRING": "UseDevelopmentStorage=true",
        "AZURITE_BLOB_STORAGE_URL": azure.url,
    }
    assert shell.values('io.write_file("az://box/a.txt", "new"); read_lines("az://box/a.txt")') == ["new"]
    assert set(azure.paths()) == {"/devstoreaccount1/box/a.txt"}
    assert azure.last_header("authorization").startswith("SharedKey devstoreaccount1:")


def test_azures_login_survives_a_failed_renewal(shell, serve):
    azure = serve(Azure({"/box/a.txt": b"right\n"}))
    login = serve(Answers(lambda request: as_json({"access_token": "granted", "expires_in": 280})))
    login.fault = lambda request: (500, {}, b"") if len(login.requests) > 1 else None
    azure.delay = 0.2
    shell.env |= {"AZURE_STORAGE_ACCOUNT": "me", "AZURE_STORAGE_SERVICE_ENDPOINT": azure.url}
    shell.env |= dict.fromkeys(["AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"], "dummy")
    shell.env["AZURE_AUTHORITY_HOST"] = login.url
    assert shell.values('read_lines("az://box/a.txt")') == ["right"] and len(login.requests) == 2
    assert azure.last_header("authorization") == "Bearer granted"


def grant(request):
    """Google's token services. Each token spells out what it was given for."""
    if request.path == "/subject":
        return as_json({"value": request.headers["X-Name"]})
    if request.path == "/account":
        token = f"account({request.headers['Authorization'].removeprefix('Bearer ')})"
        return as_json({"accessToken": token, "expireTime": in_seconds(3600)})
    form = dict(parse_qsl(request.body.decode()))
    given = form.get("refresh_token") or form.get("subject_token", "machine")
    if given.startswith("%7B"):
        headers = {header["key"]: header["value"] for header in json.loads(unquote(given))["headers"]}
        given = headers["Authorization"].split("=")[1].split("/")[0]
    return as_json({"access_token": f"token({given})", "expires_in": 3600})


def google_files(shell, url):
    user = {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "user"}
    user |= {"token_uri": url, "token_url": url}
    external = {"type": "external_account", "audience": "a", "subject_token_type": "t", "token_url": url}
    account = {"service_account_impersonation_url": f"{url}/account"}
    in_file = {"credential_source": {"file": shell.put("subject", "file\n")}}
    json_field = {"type": "json", "subject_token_field_name": "value"}
    at_url = {"url": f"{url}/subject", "headers": {"X-Name": "url"}, "format": json_field}
    script = shell.put("subject.py", """print('{"success": true, "id_token": "command"}')""")
    from_aws = {"environment_id": "aws1", "regional_cred_verification_url": f"{url}/{{region}}"}
    return [
        ("token(user)", user),
        ("token(user)", user | {"type": "external_account_authorized_user"}),
        ("account(token(user))", {"type": "impersonated_service_account", "source_credentials": user} | account),
        ("token(file)", external | in_file),
        ("account(token(file))", external | in_file | account),
        ("token(url)", external | {"credential_source": at_url}),
        ("token(command)", external | {"credential_source": {"executable": {"command": f"{sys.executable} {script}"}}}),
        ("token(DUMMYKEYID)", external | {"credential_source": from_aws}),
    ]


def test_googles_kinds_of_credentials(shell, serve, bucket, key):
    google = serve(Answers(grant))
    shell.env |= KEYS | {"AWS_REGION": "eu-west-1", "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES": "1"}
    shell.env |= {"GOOGLE_BASE_URL": bucket.url, "GCE_METADATA_HOST": google.url.removeprefix("http://")}

    def token_used():
        bucket.requests.clear()
        assert shell.values(f"{WRITE}; {READ}".replace("s3:", "gs:")) == ["right"]
        (header,) = {headers.get("authorization", "") for *_, headers in bucket.requests}
        return header.removeprefix("Bearer ")

    assert token_used() == "token(machine)"
    for token, file in google_files(shell, google.url):
        shell.put(".config/gcloud/application_default_credentials.json", json.dumps(file))
        assert token_used() == token
    file = {"type": "service_account", "client_email": "me@dummy", "private_key_id": "1", "private_key": pem_of(key)}
    shell.env["GOOGLE_APPLICATION_CREDENTIALS"] = shell.put("key.json", json.dumps(file))
    assert b"me@dummy" in base64.urlsafe_b64decode(token_used().split(".")[1] + "==")
    shell.put("key.json", '{"type": "novel"}')
    assert '"novel"' in shell.error(READ.replace("s3:", "gs:"))
    shell.env["GOOGLE_SKIP_SIGNATURE"] = "true"
    assert token_used() == ""
