"""What it costs to pass a request on, turn it away, or keep it waiting."""

import contextlib
import socket
import struct
import time
from collections.abc import Callable, Iterator

from harness import MIB, Bench, Word, pss_bytes, require, turns, until
from proxies import (Proxy, Starter, gate, guard, haproxy, nginx_http, nginx_tcp, relay,
                     together)
from results import Comparison, Finding, Growth, Samples, samples
from traffic import Traffic, backend, load

SLOTS = 64
CLIENTS = 32
# A shared host changes speed within a second. Many short turns give everyone the same weather.
ROUNDS = 61
ROUND_SECONDS = 0.05


def saturate(bench: Bench, proxy: Proxy, **settings: Word) -> Traffic:
    settings = {"connections": CLIENTS, "warm": 10, **settings}
    seconds = float(settings.pop("seconds", bench.pick(ROUND_SECONDS, 0.2)))
    return load(bench, proxy.port, seconds, proxy.pids, **settings)


def cpu_per_request(bench: Bench, proxy: Proxy, body: int = 0, **settings: Word) -> float:
    traffic = saturate(bench, proxy, **settings).all_served()
    require(traffic.received >= body * traffic.served, "bodies are missing")
    return traffic.cpu_us / traffic.served


def cpu_per_rejection(bench: Bench, proxy: Proxy) -> float:
    traffic = saturate(bench, proxy)
    require(traffic.rejected == traffic.lost > traffic.served == 0, f"not rejected: {traffic}")
    return traffic.cpu_us / traffic.rejected


def in_turns(bench: Bench, proxies: dict[str, Proxy], test: Callable[[Proxy], float]) -> Samples:
    found = samples()
    for _, name in turns(proxies, bench.pick(ROUNDS, 1)):
        found[name].append(test(proxies[name]))
    return found


@contextlib.contextmanager
def hanging(port: int, count: int) -> Iterator[None]:
    """Requests that the server never answers. They end with a reset, which frees their ports."""
    with contextlib.ExitStack() as stack:
        for number in range(count):
            # From one address, the kernel would search long for the last free ports.
            client = stack.enter_context(socket.create_connection(
                ("127.0.0.1", port), source_address=(f"127.0.0.{1 + number % 16}", 0)))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(b"GET /hang HTTP/1.1\r\nHost: bench\r\nUser-Agent: load\r\n\r\n")
            if number % 1000 == 0:
                time.sleep(0.02)
        yield


def end_backend(port: int) -> None:
    """A gate would otherwise wait at its stop for the requests that hang."""
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"GET /exit HTTP/1.1\r\n\r\n")


def http(bench: Bench) -> Iterator[Finding]:
    """the HTTP gate's CPU for a keep-alive request"""
    with backend(bench) as port, together(bench, {
        "Bulkhead": lambda: guard(bench, port, SLOTS),
        "HAProxy": lambda: haproxy(bench, [port], SLOTS),
        "nginx": lambda: nginx_http(bench, port, SLOTS),
        "floor": lambda: relay(bench, port),
    }) as proxies:
        costs = in_turns(bench, proxies, lambda proxy: cpu_per_request(bench, proxy))
    yield Comparison("HTTP gate: CPU for a keep-alive request", "µs", costs, ratio=1.25)


def tcp(bench: Bench) -> Iterator[Finding]:
    """the TCP gate's CPU for a round trip"""
    with backend(bench) as port, together(bench, {
        "Bulkhead": lambda: guard(bench, port, SLOTS, protocol="tcp"),
        "HAProxy": lambda: haproxy(bench, [port], SLOTS, "tcp"),
        "nginx": lambda: nginx_tcp(bench, port),
        "floor": lambda: relay(bench, port),
    }) as proxies:
        costs = in_turns(bench, proxies, lambda proxy: cpu_per_request(bench, proxy))
    yield Comparison("TCP gate: CPU for a round trip", "µs", costs, ratio=1)


def reject(bench: Bench) -> Iterator[Finding]:
    """the HTTP gate's CPU for a rejection"""
    when_full = "http-request return status 503 if { srv_conn(app/s%d) gt 0 }"
    with backend(bench) as port, together(bench, {
        "Bulkhead": lambda: guard(bench, port, 1, max_queue=0),
        "HAProxy": lambda: haproxy(bench, [port], 1, lines=[when_full % port]),
        "nginx": lambda: nginx_http(bench, port, 1, "limit_conn slots 1;"),
    }) as proxies, contextlib.ExitStack() as stack:
        for proxy in proxies.values():
            stack.enter_context(hanging(proxy.port, 1))
        costs = in_turns(bench, proxies, lambda proxy: cpu_per_rejection(bench, proxy))
        end_backend(port)
    yield Comparison("HTTP gate: CPU for a rejection", "µs", costs, ratio=1)


def bodies(bench: Bench) -> Iterator[Finding]:
    """the HTTP gate's CPU for a response of 1 MiB"""
    unbuffered = "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"
    with backend(bench) as port, together(bench, {
        "Bulkhead": lambda: guard(bench, port, SLOTS),
        "HAProxy": lambda: haproxy(bench, [port], SLOTS, lines=["option splice-response"]),
        "nginx": lambda: nginx_http(bench, port, SLOTS, unbuffered),
    }) as proxies:
        costs = in_turns(bench, proxies, lambda proxy: cpu_per_request(
            bench, proxy, MIB, path=f"/bytes/{MIB}", connections=4, warm=30))
    yield Comparison("HTTP gate: CPU for a 1 MiB response", "µs", costs, ratio=1)


def direct(bench: Bench) -> Iterator[Finding]:
    """requests a second with no gate, against a proxy"""
    with backend(bench) as port, together(bench, {
        "Bulkhead": lambda: gate(bench, {"command": bench.program("server"), "protocol": "direct"}),
        "HAProxy": lambda: haproxy(bench, [port], SLOTS),
        "nginx": lambda: nginx_http(bench, port, SLOTS),
    }) as proxies:
        rates = in_turns(bench, proxies, lambda proxy: saturate(bench, proxy).all_served().rate)
    yield Comparison("`protocol = direct`, against a proxy", "requests a second", rates,
                     higher=True, ratio=2)


def bytes_per_waiter(proxy: Proxy, count: int) -> float:
    before = pss_bytes(proxy.pids)
    with hanging(proxy.port, count + 1):
        until(lambda: proxy.queued() == count, f"{count} requests to wait", 0.1)
        return (pss_bytes(proxy.pids) - before) / count


def queue(bench: Bench) -> Iterator[Finding]:
    """memory for each waiting request"""
    count = bench.pick(15000, 2000)
    sizes = samples()
    starters: dict[str, Callable[[int], Starter]] = {
        "Bulkhead": lambda port: guard(bench, port, 1, max_queue=count, max_wait="25s"),
        "HAProxy": lambda port: haproxy(bench, [port], 1, lines=["timeout queue 25s"],
                                        connections=count + 10),
    }
    for _, name in turns(bench.entrants(starters), bench.pick(2, 1)):
        with backend(bench) as port, starters[name](port) as proxy:
            sizes[name].append(bytes_per_waiter(proxy, count))
            end_backend(port)
    yield Comparison(f"Memory for each of {count:,} waiting requests", "bytes", sizes, ratio=10)


def wide_gate(bench: Bench) -> Iterator[Finding]:
    """the gate with many connections and tenants, large headers and uploads"""
    many = bench.pick(10000, 1000)
    cases: list[tuple[str, str, list[int], dict[str, Word]]] = [
        ("busy connections", "connections", [1, 100, many], {}),
        ("bytes of header", "header", [100, 3000, 30000], {}),
        ("bytes uploaded", "upload", [10_000, 1_000_000, 10_000_000], {"connections": 4}),
        ("tenants, with 1,000 clients", "tenants", [1, 100, many], {"connections": 1000}),
    ]
    for title, setting, sizes, settings in cases:
        # In the order of arrival, so that every connection keeps taking part.
        keys: dict[str, Word] = {"max_queue": many, "max_wait": "10s", "queue_order": "fifo"}
        if setting == "tenants":
            keys["tenant"] = "header X-Tenant"
        settings.update(warm=50, seconds=bench.pick(0.4, 0.2))
        costs = samples()
        with backend(bench) as port, guard(bench, port, SLOTS, **keys) as proxy:
            for _, size in turns(sizes, bench.pick(3, 1)):
                settings[setting] = size
                costs[str(size)].append(cpu_per_request(bench, proxy, 0, **settings))
        yield Growth(f"Gate's CPU for a request, by {title}", "µs", costs)
