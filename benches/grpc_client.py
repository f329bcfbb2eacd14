"""A small gRPC client over plaintext HTTP/2: one call at a time, with as little work of its own as it can do."""

import socket
import struct
import time
from collections.abc import Iterator

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
INITIAL_WINDOW_SIZE, WINDOW = 4, 1 << 30
TIMEOUT_SECONDS = 30


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: bytes | str | int | float) -> bytes:
    """One protobuf field."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def items(message: bytes) -> Iterator[bytes]:
    """The values of a message that has only a repeated field 1."""
    at = 0
    while at < len(message):
        length = shift = 0
        while True:
            at += 1
            length, shift = length | (message[at] & 127) << shift, shift + 7
            if message[at] < 128:
                break
        yield message[at + 1 : at + 1 + length]
        at += 1 + length


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Request:
    """Encoded once, to be sent many times. Its headers are literals, the dearest form for a server."""

    def __init__(self, path: str, message: bytes = b"") -> None:
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "127.0.0.1"}
        headers |= {"content-type": "application/grpc", "te": "trailers", "grpc-timeout": "5S"}
        self.path = path
        self.head = "".join(f"\0{len(name):c}{name}{len(value):c}{value}" for name, value in headers.items()).encode()
        self.body = struct.pack(">BI", 0, len(message)) + message


class Channel:
    """Requests must fit in one frame. It decodes no headers: a call has failed if it ends without a message."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The kernel's timeout, since Python's costs a poll before each read and write.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", TIMEOUT_SECONDS, 0))
        self.stream, self.received, self.unread = -1, 0, b""
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, WINDOW))
        self.send(WINDOW_UPDATE, 0, WINDOW.to_bytes(4))

    def close(self) -> None:
        self.socket.close()

    def send(self, kind: int, flags: int, payload: bytes) -> None:
        self.socket.sendall(frame(kind, flags, 0, payload))

    def read(self, size: int) -> bytes:
        while len(self.unread) < size:
            if not (more := self.socket.recv(1 << 16)):
                raise RuntimeError("the server closed the connection")
            self.unread += more
        data, self.unread = self.unread[:size], self.unread[size:]
        return data

    def call(self, request: Request) -> tuple[bytes, float]:
        """Returns the reply's message, and the seconds until its trailers."""
        self.stream += 2
        if self.received > WINDOW // 2:
            self.send(WINDOW_UPDATE, 0, self.received.to_bytes(4))
            self.received = 0
        head = frame(HEADERS, END_HEADERS, self.stream, request.head)
        sent, body = head + frame(DATA, END_STREAM, self.stream, request.body), b""
        started = time.perf_counter()
        self.socket.sendall(sent)
        while True:
            length_and_kind, flags, stream = struct.unpack(">IBI", self.read(9))
            kind, payload = length_and_kind & 255, self.read(length_and_kind >> 8)
            if kind == DATA:
                body += payload
            elif kind == HEADERS and flags & END_STREAM:
                break
            elif kind in (SETTINGS, PING) and not flags & ACK:
                self.send(kind, ACK, payload if kind == PING else b"")
            elif kind == GOAWAY or (kind == RST_STREAM and stream == self.stream):
                raise RuntimeError(f"the server ended {request.path}: {payload!r}")
        seconds = time.perf_counter() - started
        if not body:
            raise RuntimeError(f"{request.path} failed")
        self.received += len(body)
        return body[5:], seconds
