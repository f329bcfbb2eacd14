"""A small HTTP/1.1 client. It shares two cores with what it measures, so it does as little as it can."""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Any

TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    size: int
    seconds: float

    def json(self) -> Any:
        if self.status >= 300:
            raise RuntimeError(f"status {self.status}: {self.body[:500]!r}")
        return json.loads(self.body or "null")


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def open(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection("127.0.0.1", port, limit=1 << 20))

    def close(self) -> None:
        self.writer.close()

    async def request(self, method: str, path: str, body: Any = None, headers: str = "", keep: bool = True) -> Reply:
        """`headers` are whole lines. Without `keep`, the body is only counted."""
        payload = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}Content-Length: {len(payload)}\r\n\r\n"
        return await self.send(head.encode() + payload, keep)

    async def send(self, request: bytes, keep: bool = True) -> Reply:
        started = time.perf_counter()
        self.writer.write(request)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            fields = (await self.reader.readuntil(b"\r\n\r\n")).lower()
            parts, size = [], 0
            if b"transfer-encoding: chunked" in fields:
                while length := int(await self.reader.readline(), 16):
                    chunk = await self.reader.readexactly(length + 2)
                    size += length
                    if keep:
                        parts.append(chunk[:-2])
                await self.reader.readline()
            elif b"content-length:" in fields:
                size = int(fields.split(b"content-length:")[1].split(b"\r")[0])
                parts.append(await self.reader.readexactly(size))
        return Reply(int(fields[9:12]), b"".join(parts), size, time.perf_counter() - started)
