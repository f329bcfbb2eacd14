"""Stands before moto, which checks no signature: verifies Signature Version 4, and records every call."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")
REFUSAL = (
    b"<Response><Errors><Error><Code>AuthFailure</Code><Message>Bad signature</Message></Error></Errors></Response>"
)


@dataclass(frozen=True)
class Call:
    action: str
    body: bytes
    host: str
    # None unless the signature is good.
    key: str | None

    @property
    def is_write(self) -> bool:
        return not self.action.startswith(("Describe", "Get"))


def signer(secrets: dict[str, str], path: str, headers: Message, body: bytes) -> str | None:
    """The key that signed this POST, if any did."""
    match = AUTHORIZATION.fullmatch(headers.get("Authorization", ""))
    if not match or match[1] not in secrets:
        return None
    key, scope, names, signature = match.groups()
    lines = [f"{name}:{' '.join(headers.get(name, '').split())}" for name in names.split(";")]
    request = "\n".join(["POST", path, "", *lines, "", names, hashlib.sha256(body).hexdigest()])
    text = f"AWS4-HMAC-SHA256\n{headers['X-Amz-Date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    digest = f"AWS4{secrets[key]}".encode()
    for part in [*scope.split("/"), text]:
        digest = hmac.digest(digest, part.encode(), "sha256")
    return key if digest.hex() == signature and "host" in names.split(";") else None


class Relay(ThreadingHTTPServer):
    def __init__(self, moto: str, secrets: dict[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.moto, self.secrets = moto, secrets
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls: list[Call] = []


class Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        key = signer(self.server.secrets, self.path, self.headers, body)
        self.server.calls.append(Call(dict(parse_qsl(body.decode()))["Action"], body, self.headers["Host"], key))
        status, reply = self.ask_moto(body) if key else (401, REFUSAL)
        self.send_response(status)
        self.send_header("Content-Type", "text/xml")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def ask_moto(self, body: bytes) -> tuple[int, bytes]:
        connection = HTTPConnection(self.server.moto, timeout=120)
        try:
            # moto finds the service and the region in the signature's scope.
            connection.request(
                "POST", "/", body, {name: self.headers[name] for name in ("Authorization", "Content-Type")}
            )
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def log_message(self, format: str, *args: object) -> None:
        pass
