"""An EC2 client that signs with its own key, and retries as the Go SDK does."""

import asyncio
import base64
import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from client import Connection
from signing import as_lines, signed_headers

HOST = "ec2.example.test"
KEY, SECRET = "FAKE-KEY-OF-KARPENTER", "fake-secret-of-karpenter"
ATTEMPTS = 3
NOT_FOUND = "InvalidInstanceID.NotFound"
INSTANCE = re.compile(rb"<instanceId>([^<]+)<.*?<instanceState>.*?<name>([^<]+)<", re.DOTALL)

Params = Mapping[str, str]
# By instance id.
States = dict[str, str]


class Ec2Error(Exception):
    def __init__(self, reply: bytes) -> None:
        super().__init__(reply[:500].decode())
        self.code = "".join(texts(reply, "Code"))


def texts(xml: bytes, element: str) -> list[str]:
    return [text.decode() for text in re.findall(f"<{element}>([^<]+)<".encode(), xml)]


def numbered(prefix: str, values: Iterable[str]) -> dict[str, str]:
    return {f"{prefix}.{number}": value for number, value in enumerate(values, 1)}


@dataclass(frozen=True)
class Ec2:
    port: int
    # NAME:TOKEN, if the port is a proxy's.
    proxy_user: str = ""

    def encode(self, action: str, params: Params) -> bytes:
        body = urlencode({"Action": action, "Version": "2016-11-15", **params}).encode()
        head = "POST / HTTP/1.1\r\n"
        if self.proxy_user:
            user = base64.b64encode(self.proxy_user.encode()).decode()
            head = f"POST http://{HOST}/ HTTP/1.1\r\nproxy-authorization:Basic {user}\r\n"
        signed = as_lines(signed_headers(HOST, "/", body, KEY, SECRET))
        return f"{head}{signed}content-length:{len(body)}\r\n\r\n".encode() + body

    async def call(self, action: str, params: Params, attempt: int = 1) -> bytes:
        connection = await Connection.open(self.port)
        try:
            reply = await connection.send(self.encode(action, params))
        finally:
            connection.close()
        if reply.status == 200:
            return reply.body
        if reply.status < 500 or attempt == ATTEMPTS:
            raise Ec2Error(reply.body)
        await asyncio.sleep(random.uniform(0, 2**attempt))
        return await self.call(action, params, attempt + 1)

    async def describe(self, params: Params) -> States:
        """Every page of DescribeInstances. Nothing, if an id is unknown."""
        states: States = {}
        page: Params = {}
        while True:
            try:
                xml = await self.call("DescribeInstances", {**params, **page})
            except Ec2Error as error:
                if error.code == NOT_FOUND:
                    return {}
                raise
            states |= {instance.decode(): state.decode() for instance, state in INSTANCE.findall(xml)}
            if not (tokens := texts(xml, "nextToken")):
                return states
            page = {"NextToken": tokens[0]}
