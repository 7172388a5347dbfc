"""Servers on this machine for notifications to go to."""

import email
import email.policy
import json
import os
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import EmailMessage, Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import trustme

USER, PASSWORD = "gateway", "correct-horse"
HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def await_true(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while True:
        with suppress(OSError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.02)


def certificate(folder: Path) -> Path:
    """Writes ca.pem, and gives a file with a key and a certificate that it has signed."""
    if not (path := folder / "server.pem").exists():
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(path)
    return path


class Mailpit(NamedTuple):
    port: int
    api_port: int

    def get(self, path: str) -> bytes:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return bytes(opener.open(f"http://{HOST}:{self.api_port}/api/v1/{path}").read())

    def listed(self) -> list[dict[str, Any]]:
        """Oldest first. `Bcc` has the envelope's recipients that the headers lack."""
        return list(reversed(json.loads(self.get("messages?limit=1000"))["messages"]))

    def mails(self) -> list[EmailMessage]:
        raws = [self.get(f"message/{message['ID']}/raw") for message in self.listed()]
        return [email.message_from_bytes(raw, policy=email.policy.default) for raw in raws]


@contextmanager
def mailpit(folder: Path, *options: str, tls: str | None = "starttls", port: int | None = None) -> Iterator[Mailpit]:
    """With `tls`, it demands that and a login."""
    server = Mailpit(port or free_port(), free_port())
    command = [os.environ["MAILPIT"], f"--smtp={HOST}:{server.port}", f"--listen={HOST}:{server.api_port}", *options]
    command += [
        "--smtp-disable-rdns",
        "--disable-version-check",
        "--quiet",
        f"--database={folder}/{server.api_port}.db",
    ]
    if tls:
        pem, logins = certificate(folder), folder / "logins"
        logins.write_text(f"{USER}:{PASSWORD}\n")
        command += [f"--smtp-tls-cert={pem}", f"--smtp-tls-key={pem}", f"--smtp-auth-file={logins}"]
        command += ["--smtp-require-starttls" if tls == "starttls" else "--smtp-require-tls"]
    with subprocess.Popen(command) as process:
        try:
            await_true(lambda: server.get("messages") and socket.create_connection((HOST, server.port)).close() is None)
            yield server
        finally:
            process.kill()


class Request(NamedTuple):
    path: str
    headers: Message
    body: bytes


@contextmanager
def web_server(
    answer: Callable[[Request], tuple[int, bytes]], folder: Path | None = None
) -> Iterator[tuple[str, list[Request]]]:
    """Gives its URL and the requests that it gets. With a folder for the certificate, it speaks TLS."""
    requests: list[Request] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = Request(self.path, self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            requests.append(request)
            status, body = answer(request)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if folder:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate(folder))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if folder else 'http'}://{HOST}:{server.server_port}", requests
        finally:
            server.shutdown()
