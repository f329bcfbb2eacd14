"""A throwaway PostgreSQL on loopback. Links to this file need different names, or mypy finds the module twice."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

USER = "fleetgate"
PASSWORD = "fake-database-password"
# PostgreSQL refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None


def programs() -> Path:
    # Debian keeps them out of PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise FileNotFoundError("PostgreSQL is not installed, or its initdb is not in PATH")
    return Path(found).resolve().parent


@contextmanager
def postgres(certificate_and_key: tuple[Path, Path] | None = None, fsync: bool = False) -> Iterator[str]:
    """Gives the URL of an empty database. With a certificate, the server takes only TLS."""
    # A folder of its own, since that user cannot enter the tests' folders.
    with tempfile.TemporaryDirectory(prefix="fleetgate-postgres-") as name, socket.socket() as probe:
        folder = Path(name)

        def write(file: str, text: str) -> None:
            (folder / file).write_text(text)
            (folder / file).chmod(0o600)
            if OWNER:
                shutil.chown(folder / file, OWNER)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs() / program), "--pgdata=data", *arguments]
            done = subprocess.run(command, cwd=folder, user=OWNER, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise OSError(f"{program} failed: {done.stderr}{(folder / 'log').read_text()}")

        if OWNER:
            shutil.chown(folder, OWNER)
        write("log", "")
        write("password", PASSWORD)
        run("initdb", f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "-EUTF8", "-N")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        settings = [f"port = {port}", "listen_addresses = '127.0.0.1'", "unix_socket_directories = ''"]
        settings.append(f"fsync = {'on' if fsync else 'off'}")
        if certificate_and_key:
            write("data/server.crt", certificate_and_key[0].read_text())
            write("data/server.key", certificate_and_key[1].read_text())
            write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n")
            settings.append("ssl = on")
        write("data/postgresql.auto.conf", "\n".join(settings))
        run("pg_ctl", "--log=log", "start")
        try:
            yield f"postgres://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")
