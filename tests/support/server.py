"""A web server on this machine, which answers for ranges, and can be made slow or faulty."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server, (_, _, name, query, _) = self.server, urlsplit(self.path)
        with server.lock:
            server.waiting += 1
            server.most_waiting = max(server.most_waiting, server.waiting)
        time.sleep(server.delay)
        with server.lock:
            server.waiting -= 1
            fault = server.fault(name) if self.command == "GET" else None
        path = server.folder / unquote(name).lstrip("/")
        status = 403 if query != server.query else 404 if not path.is_file() else 200
        status, headers = fault if isinstance(fault, int) else status, {}
        data = path.read_bytes() if status == 200 else b""
        if data and server.has_ranges and (asked := self.headers["Range"]):
            first, last = map(int, re.findall(r"\d+", asked))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
            status, data = 206, data[first : last + 1]
        data = data[: len(data) // 2] if fault == "short" else data
        self.send_response(status)
        for header in (*headers.items(), ("Content-Length", len(data))):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.close_connection = fault == "cut"
            server.sent += len(data)
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)


class _Server(ThreadingHTTPServer):
    """`fault` takes a path, and gives None, a status, "cut" or "short", which admits its length."""

    request_queue_size, block_on_close = 64, False
    delay = sent = waiting = most_waiting = 0
    has_ranges, query = True, ""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.lock, self.fault = folder, threading.Lock(), lambda name: None

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}" + f"?{self.query}" * bool(self.query)


@contextmanager
def serving(folder):
    with _Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
