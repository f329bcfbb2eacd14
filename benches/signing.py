"""Signature Version 4, for a form that is posted to EC2."""

import hashlib
import hmac
import time


def signed_headers(host: str, path: str, body: bytes, key: str, secret: str) -> dict[str, str]:
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"content-type": "application/x-www-form-urlencoded", "host": host, "x-amz-date": now}
    lines, names = [f"{name}:{value}" for name, value in headers.items()], ";".join(headers)
    request = "\n".join(["POST", path, "", *lines, "", names, hashlib.sha256(body).hexdigest()])
    scope = f"{now[:8]}/us-east-1/ec2/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    digest = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        digest = hmac.digest(digest, part.encode(), "sha256")
    signature = f"AWS4-HMAC-SHA256 Credential={key}/{scope}, SignedHeaders={names}, Signature={digest.hex()}"
    return {**headers, "authorization": signature}


def as_lines(headers: dict[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())
