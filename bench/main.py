"""Measures the host beside Google's MCP Toolbox and pgbench, and prints the tables of docs/performance.md."""

import argparse
import http.client
import json
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from database import Database, tpch
from servers import Server, host, over_mcp, toolbox
from workloads import THROUGHPUT, W1, W2, W3, WINDOWS, Workload

CONNECTIONS = 16
SCALE = 0.1

Runner = Callable[[Workload, int, int], float]


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int

    def interleave(
        self, workload: Workload, runners: list[Runner], connections: int = CONNECTIONS
    ) -> list[list[float]]:
        """Each runner's rate in each round. Every round starts with another runner."""
        for runner in runners:
            runner(workload, connections, 1)
        rates: list[list[float]] = [[] for _ in runners]
        for round_number in range(self.rounds):
            for turn in range(len(runners)):
                index = (round_number + turn) % len(runners)
                rates[index].append(runners[index](workload, connections, self.seconds))
        return rates


def ratio(ours: list[float], theirs: list[float]) -> str:
    """Only rates from the same round are compared, since the machine's speed drifts."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def throughput(database: Database, plan: Plan) -> None:
    with ExitStack() as stack:
        servers = {
            "Toolbox": stack.enter_context(toolbox(database)),
            "one process": stack.enter_context(host(database)),
            "separate worker": stack.enter_context(host(database, True)),
        }
        time.sleep(3)
        idle = [server.mebibytes("VmRSS") for server in servers.values()]
        heading("", "server", "a second", "x floor", "x Toolbox")
        for workload in THROUGHPUT:
            for server in servers.values():
                server.verify(workload)
            floor, *rates = plan.interleave(workload, [database.floor, *(server.rate for server in servers.values())])
            row(workload.name, "floor", statistics.median(floor), "", "")
            for name, own in zip(servers, rates, strict=True):
                row(
                    "",
                    name,
                    statistics.median(own),
                    ratio(own, floor),
                    ratio(own, rates[0]) if name != "Toolbox" else "",
                )
        heading("server", "idle MiB", "peak MiB", "ms to start")
        for (name, server), resting in zip(servers.items(), idle, strict=True):
            row(name, resting, server.mebibytes("VmHWM"), server.start_seconds * 1000)


def mcp(database: Database, plan: Plan) -> None:
    heading("over MCP", "a second", "Toolbox's", "x Toolbox")
    with toolbox(database) as peer, host(database) as plain, over_mcp(plain) as server:
        for workload in (W1, W2):
            server.verify(workload)
            theirs, ours = plan.interleave(workload, [peer.rate, server.rate])
            row(workload.name, statistics.median(ours), statistics.median(theirs), ratio(ours, theirs))
        row("peak MiB", server.mebibytes("VmHWM"), "", "")


@contextmanager
def collector() -> Iterator[tuple[str, list[int]]]:
    """Takes OTLP over HTTP. Gives its URL, and the count of SQL spans in each export."""
    counts: list[int] = []

    class Sink(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            counts.append(self.rfile.read(int(self.headers["Content-Length"])).count(b"SELECT orders"))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", counts
        server.shutdown()


def tracing(database: Database, plan: Plan) -> None:
    heading("W2 with every call traced", "x untraced", "traces received")
    for name, separate_worker in (("one process", False), ("separate worker", True)):
        with collector() as (url, counts):
            with (
                host(database, separate_worker) as plain,
                host(database, separate_worker, {"OTEL_EXPORTER_OTLP_ENDPOINT": url}) as traced,
            ):
                without, within = plan.interleave(W2, [plain.rate, traced.rate])
            row(name, ratio(within, without), float(sum(counts)))


def windows(database: Database, plan: Plan) -> None:
    heading("one connection", "ms", "ms by hand", "x by hand")
    with host(database) as server:
        for workload in WINDOWS:
            server.verify(workload)
            by_hand, ours = plan.interleave(workload, [database.floor, partial(one_by_one, server)], connections=1)
            row(workload.name, 1000 / statistics.median(ours), 1000 / statistics.median(by_hand), ratio(by_hand, ours))


def call_until(server: Server, workload: Workload, user: int, deadline: float) -> list[tuple[int, float]]:
    """Each call's status and seconds. After a refusal it waits as long as it is told to."""
    name, value = server.headers[user % len(server.headers)].split(": ")
    connection, calls = http.client.HTTPConnection("127.0.0.1", server.port), []
    while (start := time.perf_counter()) < deadline:
        connection.request(
            "POST",
            server.path(workload),
            json.dumps(server.body(workload)),
            {name: value, "Authorization": "Bearer bench"},
        )
        response = connection.getresponse()
        response.read()
        calls.append((response.status, time.perf_counter() - start))
        time.sleep(int(response.getheader("Retry-After", "0")))
    connection.close()
    return calls


def one_by_one(server: Server, workload: Workload, _connections: int, seconds: int) -> float:
    """wrk would not count the last call, which matters when there are few."""
    times = [took for _, took in call_until(server, workload, 0, time.perf_counter() + seconds)]
    return len(times) / sum(times)


def overload(database: Database, plan: Plan) -> None:
    heading("W3, callers", "answered a second", "refused", "median ms", "99th percentile ms", "peak MiB")
    for callers in (CONNECTIONS, 10 * CONNECTIONS, 50 * CONNECTIONS):
        with host(database) as server, ThreadPoolExecutor(callers) as pool:
            start = time.perf_counter()
            caller = partial(call_until, server, W3, deadline=start + 2 * plan.seconds)
            calls = [call for own in pool.map(caller, range(callers)) for call in own]
            answered = [took * 1000 for status, took in calls if status == 200]
            rate, cuts = len(answered) / (time.perf_counter() - start), statistics.quantiles(answered, n=100)
            row(callers, rate, f"{1 - len(answered) / len(calls):.0%}", cuts[49], cuts[98], server.mebibytes("VmHWM"))


def growth(database: Database, plan: Plan) -> None:
    with tpch(10 * SCALE) as large, host(database) as on_small, host(large) as on_large:
        heading("ten times the data", "the floor's time grows", "ours grows")
        for workload in THROUGHPUT:
            on_large.verify(workload)
            rates = plan.interleave(workload, [database.floor, large.floor, on_small.rate, on_large.rate])
            row(workload.name, ratio(rates[0], rates[1]), ratio(rates[2], rates[3]))
        row("peak MiB", "", f"from {on_small.mebibytes('VmHWM'):.0f} to {on_large.mebibytes('VmHWM'):.0f}")


def large_cells(database: Database, _plan: Plan) -> None:
    heading("large cells", "callers", "statuses", "peak MiB")
    for rows, size, callers in ((500, 1_000_000, CONNECTIONS), (1, 300_000_000, 1)):
        fill = f"TRUNCATE notes; INSERT INTO notes SELECT repeat('x', {size}) FROM generate_series(1, {rows})"
        subprocess.run(["psql", "-Xqc", fill, database.url], check=True)
        workload = Workload("", "", {}, "notes")
        with host(database) as server, ThreadPoolExecutor(callers) as pool:
            caller = partial(call_until, server, workload, deadline=time.perf_counter() + 1)
            statuses = {status for own in pool.map(caller, range(callers)) for status, _ in own}
            row(f"{rows} of {size // 1_000_000} MB", callers, sorted(statuses), server.mebibytes("VmHWM"))


def main() -> None:
    parts = {part.__name__: part for part in (throughput, mcp, tracing, windows, overload, growth, large_cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=8, help="of each server in each round")
    arguments = parser.parse_args()
    with tpch(SCALE) as database:
        for name in arguments.only:
            parts[name](database, Plan(arguments.rounds, arguments.seconds))


if __name__ == "__main__":
    main()
