"""An HTTP server on loopback whose replies a test chooses."""

import json
import ssl
import threading
import urllib.parse
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    handler: BaseHTTPRequestHandler

    @property
    def path(self):
        return urllib.parse.urlsplit(self.target).path

    @property
    def form(self):
        """The parameters of the body, or else of the query."""
        return dict(urllib.parse.parse_qsl(self.body.decode() or urllib.parse.urlsplit(self.target).query))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, self)
        self.server.requests.append(request)
        reply = self.server.reply(request)
        if reply is None:
            self.close_connection = True
            return
        status, body, headers = (*reply, {})[:3]
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        headers = {"content-length": len(body)} | {name.lower(): value for name, value in headers.items()}
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
            self.close_connection = int(headers["content-length"]) != len(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def handle(self):
        try:
            super().handle()
        except (ConnectionError, ssl.SSLError):
            self.close_connection = True


class MockServer(ThreadingHTTPServer):
    """`reply` takes a Request, and gives (status, body[, headers]), or None to hang up."""

    request_queue_size = 256

    def __init__(self, reply, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.reply = reply
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
