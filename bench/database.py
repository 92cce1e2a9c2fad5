"""A PostgreSQL server of the benchmark's own, with TPC-H loaded, and the floor that pgbench measures on it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import Workload

HERE = Path(__file__).resolve().parent
ORDERS_AT_SCALE_1 = 1_500_000


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def program(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


@dataclass(frozen=True)
class Database:
    port: int
    orders: int
    folder: Path

    @property
    def url(self) -> str:
        return f"postgres://bench@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def rows(self, workload: Workload, key: int) -> list[list[Any]]:
        sql = f"SELECT json_agg(answer) FROM ({workload.sql.replace(':key', str(key))}) answer"
        return [list(row.values()) for row in json.loads(subprocess.check_output(["psql", "-XAtc", sql, self.url]))]

    def floor(self, workload: Workload, connections: int, seconds: int) -> float:
        """Statements a second."""
        script = self.folder / "floor.sql"
        script.write_text(f"\\set n random(1, {self.orders - 1})\n\\set key :n / 8 * 32 + :n % 8\n{workload.sql}\n")
        options = f"-n -M prepared -c {connections} -T {seconds}".split()
        # The host turns JIT off, and the floor would be lower with it.
        report = subprocess.check_output(
            [program("pgbench"), *options, "-f", script, self.url],
            env=os.environ | {"PGOPTIONS": "-c jit=off"},
            text=True,
        )
        return float(re.findall(r"tps = ([0-9.]+)", report)[0])


@contextmanager
def tpch(scale: float) -> Iterator[Database]:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def server(name: str, *arguments: str) -> None:
            command = [program(name), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        server("initdb", "--auth=trust", "--username=bench", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k '' -c fsync=off -c shared_buffers=1GB -c max_connections=200"
        server("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            database = Database(port, round(ORDERS_AT_SCALE_1 * scale), folder)
            generator = str(Path(sys.executable).with_name("tpchgen-cli"))
            subprocess.run([generator, "csv", "-s", str(scale), "--tables=customer,orders"], cwd=folder, check=True)
            load = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", str(HERE / "schema.sql"), database.url]
            subprocess.run(load, cwd=folder, check=True)
            yield database
        finally:
            server("pg_ctl", "stop", "--mode=immediate")
