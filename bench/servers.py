"""The servers under test, each as its processes and the way to ask it a workload's question."""

import base64
import hmac
import json
import math
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from database import HERE, Database, free_port
from workloads import THROUGHPUT, Workload

BINARY = HERE.parent / "target/dist/cortex-host"
USERS = 64
SAMPLE_KEY = 4711 // 8 * 32
HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "Authorization": "Bearer bench",
}


@dataclass(frozen=True)
class Server:
    database: Database
    processes: list[subprocess.Popen[bytes]]
    port: int
    path: Callable[[Workload], str]
    headers: list[str]
    """One for each user."""
    body: Callable[[Workload], dict[str, Any]]
    rows: Callable[[Any], list[dict[str, Any]]]
    start_seconds: float

    def mebibytes(self, field: str) -> float:
        """`VmRSS` is the memory in use now and `VmHWM` the most so far, summed over the processes."""
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self.processes]
        return sum(int(re.findall(rf"{field}:\s+(\d+)", status)[0]) for status in statuses) / 1024

    def verify(self, workload: Workload) -> None:
        """A fast wrong answer would count for nothing."""
        name, value = self.headers[0].split(": ")
        headers = HEADERS | {name: value}
        body = json.dumps(self.body(workload)).replace('"KEY"', str(SAMPLE_KEY)).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{self.path(workload)}", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            answered = [cell for row in self.rows(json.load(response)) for cell in row.values()]
        expected = [cell for row in self.database.rows(workload, SAMPLE_KEY) for cell in row]
        for got, wanted in zip(answered, expected, strict=True):
            if not (got.startswith(wanted.rstrip()) if isinstance(wanted, str) else math.isclose(float(got), wanted)):
                raise ValueError(f"{workload.name} answered {got!r} for {wanted!r}")

    def load(self, workload: Workload, connections: int, seconds: int) -> tuple[float, int]:
        """Answers a second, and how many calls were refused."""
        command = f"wrk -t1 -c{connections} -d{seconds}s --timeout 60s".split()
        command += ["-s", str(HERE / "requests.lua"), f"http://127.0.0.1:{self.port}", "--", self.path(workload)]
        command += [json.dumps(self.body(workload)), str(self.database.orders), *self.headers]
        report = subprocess.check_output(command, text=True)
        calls, refused, lost, microseconds = map(int, report.split("result ")[1].split())
        if lost:
            raise ConnectionError(report)
        return (calls - refused) / microseconds * 1e6, refused

    def rate(self, workload: Workload, connections: int, seconds: int) -> float:
        rate, refused = self.load(workload, connections, seconds)
        if refused:
            raise ValueError(f"{refused} calls of {workload.name} were refused")
        return rate


def launch(
    stack: ExitStack, command: list[str], port: int, env: dict[str, str]
) -> tuple[subprocess.Popen[bytes], float]:
    """Also gives the seconds until it takes a connection. The host does that only once it can answer."""
    quiet = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | {"RUST_LOG": "warn"}
    start = time.perf_counter()
    process = stack.enter_context(subprocess.Popen(command, env=quiet | env))
    stack.callback(process.terminate)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process, time.perf_counter() - start
        time.sleep(0.002)
    raise ChildProcessError(f"{command[0]} did not start")


def claims_of(user: int) -> dict[str, Any]:
    return {"sub": f"user-{user}", "priority": 0, "embargo": -1, "nation": 7}


def token(user: int) -> str:
    def encoded(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    claims = claims_of(user) | {"exp": int(time.time()) + 86400}
    signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims))
    return f"{signed}.{encoded(hmac.digest(b'bench', signed.encode(), 'sha256'))}"


def ops_file(database: Database, port: int) -> str:
    return str(database.folder / f"ops-{port}.db")


def tool_call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@contextmanager
def host(database: Database, separate_worker: bool = False, settings: dict[str, str] | None = None) -> Iterator[Server]:
    with ExitStack() as stack:
        port, config, processes = free_port(), HERE / "cortex.toml", []
        env = {"LISTEN": f"127.0.0.1:{port}", "DATABASE_URL": database.url, "OPS_FILE": ops_file(database, port)}
        env |= settings or {}
        worker_seconds = 0.0
        if separate_worker:
            worker_port, both = free_port(), database.folder / "separate.toml"
            hop = f'[query_service]\nendpoints = ["http://127.0.0.1:{worker_port}"]\nkey = "bench"\n'
            both.write_text(config.read_text() + hop)
            command = [str(BINARY), "worker", "--config", str(config := both), "--listen", f"127.0.0.1:{worker_port}"]
            worker, worker_seconds = launch(stack, command, worker_port, env)
            processes.append(worker)
        gateway, seconds = launch(stack, [str(BINARY), "serve", "--config", str(config)], port, env)
        yield Server(
            database,
            [*processes, gateway],
            port,
            lambda workload: f"/api/datasets/{workload.dataset}",
            [f"X-End-User-Token: {token(user)}" for user in range(USERS)],
            lambda workload: {"query": workload.query, "context": {"threadId": "bench"}},
            lambda answer: answer["rows"],
            worker_seconds + seconds,
        )


@contextmanager
def over_mcp(server: Server) -> Iterator[Server]:
    """The same host, asked through MCP with an access token for each user."""
    store = ops_file(server.database, server.port)

    def mint(user: int) -> str:
        command = [str(BINARY), "token", "create", "--config", str(HERE / "cortex.toml"), "--label", "bench"]
        command += ["--claims", json.dumps(claims_of(user))]
        return subprocess.check_output(command, env={"OPS_FILE": store}, stderr=subprocess.DEVNULL, text=True).strip()

    yield replace(
        server,
        path=lambda _: "/mcp",
        headers=[f"Authorization: Bearer {mint(user)}" for user in range(USERS)],
        body=lambda workload: tool_call("query_dataset", {"dataset": workload.dataset, "query": workload.query}),
        rows=lambda answer: answer["result"]["structuredContent"]["rows"],
    )
    # MCP refuses with status 200, so only the audit log can tell. It also tells of entries that were lost.
    with closing(sqlite3.connect(store)) as audit:
        if faults := audit.execute("SELECT * FROM cortex_audit WHERE outcome NOT IN ('ok', 'cancelled')").fetchone():
            raise ValueError(f"the audit log has {faults}")


@contextmanager
def toolbox(database: Database) -> Iterator[Server]:
    """Google's MCP Toolbox, with one fixed statement for each workload."""
    source = {"kind": "postgres", "host": "127.0.0.1", "port": database.port, "database": "postgres", "user": "bench"}
    source |= {"password": "unused", "queryParams": {"pool_max_conns": "16", "sslmode": "disable", "jit": "off"}}
    tools = {
        workload.name: {
            "kind": "postgres-sql",
            "source": "tpch",
            "description": workload.name,
            "statement": workload.sql.replace(":key", "$1"),
            "parameters": [{"name": "key", "type": "integer", "description": "key"}] if ":key" in workload.sql else [],
        }
        for workload in THROUGHPUT
    }
    config, port = database.folder / "tools.yaml", free_port()
    config.write_text(json.dumps({"sources": {"tpch": source}, "tools": tools}))
    binary = next(Path(sys.prefix).glob("lib/*/site-packages/toolbox_server/bin/toolbox"))
    binary.chmod(0o755)

    with ExitStack() as stack:
        options = f"-a 127.0.0.1 -p {port} --disable-version-check --disable-reload --log-level ERROR".split()
        process, seconds = launch(stack, [str(binary), "--config", str(config), *options], port, {})
        yield Server(
            database,
            [process],
            port,
            lambda _: "/mcp",
            ["MCP-Protocol-Version: 2025-06-18"],
            lambda workload: tool_call(workload.name, {"key": "KEY"} if ":key" in workload.sql else {}),
            lambda answer: [json.loads(part["text"]) for part in answer["result"]["content"]],
            seconds,
        )
