"""Stand-ins, on loopback, for the servers that `--push` sends to."""

import gzip
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from truestack.fleet.destination import Origin, Window


@dataclass
class Received:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def content(self):
        is_packed = self.headers.get("content-encoding") == "gzip"
        return gzip.decompress(self.body) if is_packed else self.body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        address = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        query = dict(parse_qsl(address.query))
        answer = self.server.answers.pop(0) if self.server.answers else (200, {}, b"")
        self.server.requests.append(Received(self.command, address.path, query, headers, body))
        if callable(answer):
            answer(self.wfile)
            return
        status, extra, reply = answer
        self.send_response(status)
        for name, value in {**extra, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PUT = do_HEAD = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def receiver(*answers, tls=None):
    """Gives each answer once, and then 200. One is (status, headers, body), or writes its own."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.requests = list(answers), []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def window_of(profile, service="shop", host="web-1", version="1.4", number=0, **labels):
    return Window(profile, Origin(host, service, version, labels), "5eed" * 4, number)


def deliver(destination, window):
    for parcel in destination.pack(window):
        destination.send(parcel)
