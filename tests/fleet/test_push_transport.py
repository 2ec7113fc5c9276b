"""URLs, variables, failures, TLS, and credentials that must stay secret."""

import base64
import contextlib
import gzip
import ssl
import subprocess
import sys
import threading
import traceback

import pytest

from tests.support import machine
from tests.support.profiles import APP, Sketch, profile_of
from tests.support.receivers import deliver, receiver, window_of
from truestack.errors import TruestackError
from truestack.fleet.destination import Rejected, Unavailable
from truestack.fleet.push import open_receiver
from truestack.fleet.push.settings import settings_for
from truestack.model.reasons import Reason

OTLP = "OTEL_EXPORTER_OTLP_"
PROFILES = "/v1development/profiles"
SECRET = "hunter2-Zq"
WINDOW = window_of(profile_of({"main": 1}))
both_protocols = pytest.mark.parametrize("path", ["/ingest", PROFILES])


def prefixed(variables):
    return {OTLP + name: value for name, value in variables.items()}


def failure(kind, url, variables=()):
    """All that a traceback would print."""
    with pytest.raises(kind) as caught:
        deliver(open_receiver(url, dict(variables)), WINDOW)
    printed = "".join(traceback.format_exception(caught.value))
    assert SECRET not in printed
    return caught.value


@pytest.mark.parametrize(
    ("url", "variables", "protocol", "final"),
    [
        ("http://p:4040", {}, "pyroscope", "http://p:4040/ingest"),
        ("https://u:pw@p/a/?k=v", {}, "pyroscope", "https://p/a/ingest"),
        ("http://p/ingest", {"ENDPOINT": "http://c"}, "pyroscope", "http://p/ingest"),
        ("http://[::1]:4318", {}, "http/protobuf", f"http://[::1]:4318{PROFILES}"),
        ("http://c:4317", {}, "grpc", "http://c:4317"),
        ("http://c/v1/profiles", {"PROTOCOL": "grpc"}, "http/protobuf", "http://c/v1/profiles"),
        ("http://c/x", {"ENDPOINT": "http://c/x/"}, "http/protobuf", f"http://c/x{PROFILES}"),
        ("otlp", {}, "http/protobuf", f"http://localhost:4318{PROFILES}"),
        ("otlp", {"PROTOCOL": "grpc"}, "grpc", "http://localhost:4317"),
        ("otlp", {"ENDPOINT": "c:1", "PROTOCOL": "grpc"}, "grpc", "https://c:1"),
        (
            "otlp",
            {"ENDPOINT": "http://a", "PROFILES_ENDPOINT": "http://b/x/"},
            "http/protobuf",
            "http://b/x/",
        ),
        (
            "otlp",
            {"PROFILES_ENDPOINT": "", "PROTOCOL": "grpc", "PROFILES_PROTOCOL": "http/json"},
            "http/json",
            f"http://localhost:4318{PROFILES}",
        ),
    ],
)
def test_where_a_url_leads(url, variables, protocol, final):
    found = settings_for(url, prefixed(variables))
    assert (found.protocol, found.url) == (protocol, final)


@pytest.mark.parametrize(
    ("url", "variables", "said"),
    [
        (f"ftp://u:{SECRET}@h", {}, "--push takes a URL"),
        (f"u:{SECRET}@h", {}, "--push takes a URL"),
        (f"http://u:{SECRET}/x@h", {}, "--push takes a URL"),
        (f"http://u:{SECRET}@[h", {}, "--push takes a URL"),
        (f"http://h/ {SECRET}", {}, "--push takes a URL"),
        (f"http://u:12/{SECRET}@h", {}, "percent-encode"),
        ("otlp", {"ENDPOINT": SECRET}, f"{OTLP}ENDPOINT takes a URL"),
        ("otlp", {"HEADERS": f"a=b,Bearer {SECRET}"}, f"item 2 of {OTLP}HEADERS"),
        ("otlp", {"HEADERS": f"a={SECRET}%0D%0Ab: c"}, "HTTP forbids"),
        ("otlp", {"HEADERS": f"Authorization: Basic {SECRET}=="}, "HTTP forbids"),
        ("otlp", {"PROTOCOL": SECRET}, "one of http/protobuf, http/json, grpc"),
        ("otlp", {"COMPRESSION": "zip"}, "one of none, gzip"),
        ("otlp", {"PROFILES_TIMEOUT": "5s"}, "PROFILES_TIMEOUT is a whole number"),
        ("https://h", {"CERTIFICATE": f"/no/{SECRET}"}, "CERTIFICATE: No such file"),
        ("https://h", {"CLIENT_CERTIFICATE": __file__}, "CLIENT_KEY: it is not in PEM form"),
    ],
)
def test_bad_settings_are_named_and_never_quoted(url, variables, said):
    with pytest.raises(TruestackError, match=said) as caught:
        open_receiver(url, prefixed(variables))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@both_protocols
def test_credentials_arrive(path):
    with receiver() as server:
        url = server.url.replace("//", "//al%40ice:p%2Fw@") + f"{path}?key=k1"
        deliver(open_receiver(url, prefixed({"HEADERS": "X-Team = a%20b=c,"})), WINDOW)
    (request,) = server.requests
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'al@ice:p/w').decode()}"
    assert (request.headers["x-team"], request.query["key"]) == ("a b=c", "k1")


def test_one_servers_credentials_are_not_sent_to_another():
    variables = prefixed({"HEADERS": f"key={SECRET}", "ENDPOINT": "http://collector:4318"})
    variables["PYROSCOPE_AUTH_TOKEN"] = "t0ken\n"
    assert settings_for("http://other", variables).headers == {"authorization": "Bearer t0ken"}
    assert settings_for("otlp", variables).headers == {"key": SECRET}


def test_each_tenant_is_a_destination_of_its_own():
    assert (
        open_receiver("http://h", {"PYROSCOPE_TENANT_ID": "a"}).name == "http://h/ingest (tenant a)"
    )


def test_a_proxy_is_used_for_other_machines(monkeypatch):
    with receiver() as proxy, receiver() as near:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for url in "http://pyroscope.invalid", near.url:
            deliver(open_receiver(url, {}), WINDOW)
    assert [each.headers["host"] for each in proxy.requests] == ["pyroscope.invalid"]
    assert len(near.requests) == 1


@both_protocols
def test_a_redirect_is_not_followed(path):
    with receiver() as other, receiver((302, {"Location": other.url}, b"")) as server:
        assert "give the final URL" in str(failure(Rejected, server.url + path))
    assert not other.requests


@pytest.mark.parametrize(
    ("path", "status", "kind"),
    [
        ("/ingest", 429, Unavailable),
        ("/ingest", 500, Unavailable),
        ("/ingest", 422, Rejected),
        (PROFILES, 429, Unavailable),
        (PROFILES, 503, Unavailable),
        (PROFILES, 500, Rejected),
    ],
)
def test_a_status_says_whether_to_try_again(path, status, kind):
    echo = f"\x1b[2J{'x' * 180}\nBearer {SECRET} and {SECRET}".encode()
    variables = prefixed({"HEADERS": f"authorization=Bearer%20{SECRET}"})
    with receiver((status, {"Retry-After": "7"}, echo)) as server:
        error = failure(kind, server.url + path, variables)
    assert str(error) == f"it answered {status}: [2J{'x' * 180} *** and ***"
    assert kind is Rejected or error.retry_after == 7


def test_the_words_of_a_401_are_not_repeated():
    with receiver((401, {}, f"bad token {SECRET[:-1]}...".encode())) as server:
        error = failure(Rejected, server.url, {"PYROSCOPE_AUTH_TOKEN": SECRET})
    assert str(error) == "it answered 401: check the credentials"


def test_a_server_that_hangs_up_or_is_down():
    with receiver(lambda out: None, lambda out: out.write(f"{SECRET}\r\n".encode())) as server:
        url = server.url.replace("//", f"//u:{SECRET}@")
        assert "closed connection" in str(failure(Unavailable, url))
        failure(Unavailable, url)
        # The port stays ours, and refuses.
        server.socket.shutdown(2)
        assert "refused" in str(failure(Unavailable, url))


@pytest.mark.parametrize("drop", [b"", b"x"])
def test_an_attempt_ends_though_the_server_is_silent_or_drips(drop):
    over = threading.Event()

    def drip(out):
        with contextlib.suppress(OSError):
            while not over.wait(0.05):
                out.write(drop)

    with receiver(drip) as server:
        try:
            error = failure(Unavailable, server.url, prefixed({"TIMEOUT": "300"}))
        finally:
            over.set()
    assert str(error) == "it gave no answer in 0.3 s"


def test_tls_checks_both_sides(tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    making = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    extension = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [machine.program("openssl"), *making.split(), *extension]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    trusting = {"CERTIFICATE": certificate}
    with receiver(tls=tls) as server:
        assert "CERTIFICATE_VERIFY_FAILED" in str(failure(Unavailable, server.url))
        failure(Unavailable, server.url, prefixed(trusting))
        assert not server.requests
        known = {**trusting, "CLIENT_CERTIFICATE": certificate, "CLIENT_KEY": key}
        deliver(open_receiver(server.url, prefixed(known)), WINDOW)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("url", "variables"),
    [
        (f"http://u:{SECRET}@h", {}),
        (f"http://{SECRET}@h{PROFILES}", {}),
        (f"http://h/ingest?api_key={SECRET}", {}),
        ("http://h", {"PYROSCOPE_AUTH_TOKEN": SECRET}),
        ("http://h", {"PYROSCOPE_BASIC_AUTH_PASSWORD": SECRET}),
        ("otlp", prefixed({"HEADERS": f"Authorization=Bearer%20{SECRET}"})),
    ],
)
def test_no_secret_is_in_a_name_or_a_parcel(url, variables):
    made = Sketch(command=[f"app-{SECRET}"], warnings=[Reason(f"{SECRET} failed")])
    made.run_for(1, "main", thread=made.thread(7, 7, SECRET, f"node {SECRET}"))
    destination = open_receiver(url, variables)
    (parcel,) = destination.pack(window_of(made.build()))
    start = parcel.index(b"\x1f\x8b")
    content = parcel[:start] + gzip.decompress(parcel[start:])
    assert b"*** failed" in content
    assert SECRET not in f"{content} {destination.name} {settings_for(url, variables)}"


def test_a_profile_loses_credentials_and_nothing_else():
    variables = prefixed({"HEADERS": f"api-key={SECRET},env=production,X-Scope-OrgID=shop"})
    command = ["env", f"{OTLP}HEADERS=a=b", "node", f"--key={SECRET}", "https://u:p@ss@h/a@b"]
    note = Reason(f"in {SECRET}", "some-code", {"paths": (f"/{SECRET}",), "count": 2})
    sources = {APP: f"connect('{SECRET}', 'production', 'shop')"}
    made = Sketch(sources, command=command, notes=[note]).run_for(1, "main")
    profile = settings_for("otlp", variables).secrets.removed_from(made.build())
    masked = ["env", f"{OTLP}HEADERS=***", "node", "--key=***", "https://***@h/a@b"]
    assert profile.run.command == masked
    (note,) = profile.run.notes
    assert (note, note.code) == ("in ***", "some-code")
    assert note.arguments == {"paths": ("/***",), "count": 2}
    assert profile.sources == {APP: "connect('***', 'production', 'shop')"}
    assert profile.processes == made.build().processes


def test_pushing_loads_no_large_library():
    script = (
        "import sys; from truestack.fleet.push import open_receiver\n"
        "for url in 'http://h', 'otlp', 'http://h:4317': open_receiver(url, {})\n"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "google" in loaded
    assert not {"duckdb", "grpc", "opentelemetry", "pandas", "pyarrow"} & set(loaded)
