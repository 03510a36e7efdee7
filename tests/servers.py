"""Servers on loopback, so that downloads are tested without a network."""

import hashlib
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FileServer(ThreadingHTTPServer):
    """Serves `files`, a dict from path to bytes, at `url` while it is used as a context manager."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.cut = set()  # paths whose transfer breaks off halfway
        self.troubles = {}  # for a path, what its next requests meet: a status, or "silence"
        self.requests = []
        self.agents = set()
        self.closing = threading.Event()

    def publish(self, path, content):
        """Serve `content` with its hash beside it, as SENSORCAST_MIRROR expects."""
        self.files[path] = content
        self.files[f"{path}.sha256"] = f"{hashlib.sha256(content).hexdigest()}  {path}\n".encode()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.lstrip("/")
        self.server.requests.append(path)
        self.server.agents.add(self.headers["User-Agent"])
        if self.server.troubles.get(path):
            trouble = self.server.troubles[path].pop(0)
            return self.server.closing.wait() if trouble == "silence" else self.send_error(trouble)
        content = self.server.files.get(path)
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if path in self.server.cut else content)

    def log_message(self, *_):
        pass


@contextmanager
def refusing_address():
    """An address that refuses every connection: its port is held, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
