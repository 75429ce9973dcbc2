"""The HTTP code that all mechanisms share. It runs here in the build with the sanitizers."""

from pathlib import Path

import pytest
from server.harness import REPOSITORY, SANITIZERS, Peer, alphabet, echo, get, run

pytestmark = pytest.mark.untimed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "secret").write_text("secret")
    root = folder / "root"
    (root / "sub").mkdir(parents=True)
    (root / "index.html").write_text("home")
    (root / "empty").touch()
    (root / "sub" / "café menu").write_text("menu")
    (root / "link").symlink_to(folder / "secret")
    (root / "up").symlink_to(folder)
    return folder


@pytest.fixture(scope="module")
def server(serve, folder):
    with serve("kqueue", root=folder / "root") as started:
        yield started


@pytest.fixture
def peer(server):
    with Peer(server) as connected:
        yield connected


@pytest.mark.parametrize(
    ("request_bytes", "reply"),
    [
        (get("/"), (200, b"home")),
        (get("/empty"), (200, b"")),
        (get("/sub/caf%C3%A9%20menu?day=1"), (200, b"menu")),
        (get("http://test/bytes/2"), (200, b"ab")),
        (get("/bytes/0"), (200, b"")),
        (get("/bytes/600000"), (200, alphabet(600_000))),
        (echo(alphabet(65_536)), (200, alphabet(65_536))),
        (b"\r\nGET /bytes/1 HTTP/1.1\n\n", (200, b"a")),
        (get("/sub"), (404, b"")),
        (get("/bytes/-1"), (404, b"")),
        (get("/bytes/99999999999999999999999"), (404, b"")),
        (b"PUT /empty HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", (405, b"")),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_answers_and_stays_open(peer, request_bytes, reply):
    assert peer.ask(request_bytes) == reply
    assert peer.ask(get("/bytes/1")) == (200, b"a")


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", 200),
        (b"GET / HTTP/1.1\r\nconnection: TE, Close\r\n\r\n" + get("/"), 200),
        (b"\x16\x03\x01\x00\n", 400),
        (get("/a%00b"), 400),
        (get("/a%4"), 400),
        (b"GET / HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411),
        (b"POST /echo HTTP/1.1\r\nContent-Length: 18446744073709551617\r\n\r\n", 413),
        (get("/" + "a" * 2000), 414),
        (b"GET / HTTP/1.1\r\nCookie: " + b"a" * 100_000, 431),
        (b"GET / HTTP/2.0\r\n\r\n", 505),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_answers_and_closes(peer, request_bytes, status):
    assert peer.ask(request_bytes)[0] == status
    assert peer.is_at_end()


def test_no_path_leaves_the_root(peer, folder):
    escapes = ["/../secret", "/%2e%2e/secret", "/sub/../../secret", "/link", "/up/secret"]
    for path in [*escapes, f"/{folder}/secret", f"{folder}/secret"]:
        assert peer.ask(get(path)) == (404, b"")


def test_head_sends_no_body(peer):
    peer.send(b"HEAD /bytes/9 HTTP/1.1\r\n\r\n")
    assert peer.head()[1]["Content-Length"] == "9"
    assert peer.ask(get("/bytes/1")) == (200, b"a")


def test_expect_continue(peer):
    for _ in range(2):
        peer.send(b"POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert peer.head()[0] == 100
        assert peer.ask(b"hi") == (200, b"hi")


def test_fuzzing_under_the_sanitizers(tmp_path):
    source = REPOSITORY / "server-under-test"
    parts = ["server/request", "server/http", "server/content", "load/response", "common/process"]
    run(
        *["cc", "-g", "-D_GNU_SOURCE", *SANITIZERS, f"-I{source}", "-o", tmp_path / "fuzz"],
        Path(__file__).with_name("fuzz_http.c"),
        *[source / f"{part}.c" for part in parts],
    )
    seed, rounds = 1, 100_000
    valid, refused = map(int, run(tmp_path / "fuzz", seed, rounds).split())
    assert min(valid, refused) > rounds / 10
