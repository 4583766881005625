"""How soon a killed server serves again, and whether its neighbours matter."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import hogs
from harness import HERE, PYTHON, Bench, Marks, Process, free_port, require, since, turns, until
from product import Bulkhead, Keys
from proxies import gate
from results import Comparison, Finding, samples
from rows.supervising import MATURITY
from supervisors import service_folders
from traffic import APP

START_SECONDS = 0.3
Server = AbstractContextManager[int]


def answering_pid(port: int) -> int | None:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 10) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: bench\r\nConnection: close\r\n\r\n")
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
        if head[9:12] == b"200":
            return int(body)
    return None


@contextlib.contextmanager
def under_bulkhead(bench: Bench, standby: int) -> Iterator[int]:
    keys: Keys = {"command": APP, "standby": standby, "env.BENCH_START_SECONDS": START_SECONDS}
    with gate(bench, keys) as proxy:
        yield proxy.port


@contextlib.contextmanager
def under_gunicorn(bench: Bench) -> Iterator[int]:
    port, folder = free_port(), bench.folder()
    command = ["gunicorn", "--preload", f"--bind=127.0.0.1:{port}", f"--worker-tmp-dir={folder}",
               f"--pythonpath={HERE}", "--log-level=error", "app:application"]
    with Process(command, folder, {"BENCH_START_SECONDS": START_SECONDS}):
        yield port


@contextlib.contextmanager
def under_runit(bench: Bench) -> Iterator[int]:
    port, folder = free_port(), bench.folder()
    script = folder / "app"
    script.write_text(f"#!{PYTHON} -S\n{(HERE / 'app.py').read_text()}")
    script.chmod(0o755)
    [service] = service_folders(folder / "sv", [script])
    with Process(["runsv", service], folder, {"BENCH_START_SECONDS": START_SECONDS, "PORT": port}):
        yield port


def time_outage(port: int) -> tuple[float, int]:
    """Milliseconds from SIGKILL to an answer, and how many requests failed meanwhile."""
    victim = answering_pid(port)
    assert victim
    start, failures = time.monotonic(), 0
    os.kill(victim, signal.SIGKILL)
    while answering_pid(port) in (None, victim):
        failures += 1
        require(since(start) < 10000, "it never served again")
        time.sleep(0.005)
    return since(start), failures


def failover(bench: Bench) -> Iterator[Finding]:
    """SIGKILL to serving again, for a server that is slow to start"""
    starters: dict[str, Callable[[], Server]] = {
        "Bulkhead": lambda: under_bulkhead(bench, 1),
        "Bulkhead with no standby": lambda: under_bulkhead(bench, 0),
        "gunicorn --preload": lambda: under_gunicorn(bench),
        "runit": lambda: under_runit(bench),
    }
    times, failures = samples(), samples()
    order = list(turns(bench.entrants(starters), bench.pick(21, 1)))
    with contextlib.ExitStack() as stack:
        # A server for each kill, since a second death would meet a backoff.
        ports = [stack.enter_context(starters[name]()) for _, name in order]
        for port in ports:
            until(lambda: answering_pid(port), "a server")
        time.sleep(MATURITY)
        for (_, name), port in zip(order, ports):
            elapsed, failed = time_outage(port)
            times[name].append(elapsed)
            failures[name].append(failed)
            time.sleep(0.45 if name == "Bulkhead" else 0.05)
    yield Comparison("SIGKILL to serving again, with `standby = 1`", "ms", times, ratio=2)
    failures["Bulkhead"] += failures.pop("Bulkhead with no standby")
    yield Comparison("Requests that fail meanwhile, with a standby or without", "",
                     {name: [sum(counts)] for name, counts in failures.items()}, bound=0)


def neighbours(bench: Bench) -> Iterator[Finding]:
    """a restart beside compartments that crash-loop, flood or sit frozen"""
    kills, rounds = bench.pick((8, 12), (5, 1))
    kinds = ["crash", "flood", "frozen"]
    marks = Marks(bench.folder())
    count = kills * rounds * (len(kinds) + 1)
    bulkhead = Bulkhead(bench, {"app": {"command": bench.program("worker"), "workers": count},
                                **hogs.compartments(bench, "normal")})
    times = samples()
    with bulkhead.running("app", env=marks.env):
        victims = list(marks.read(count))
        for _, name in turns(["alone", *kinds], rounds):
            with hogs.at_work(bulkhead, name) if name in kinds else contextlib.nullcontext():
                time.sleep(0.2)
                times[name] += [marks.time_replacement(victims.pop()) for _ in range(kills)]
        hogs.verify(bench, bulkhead, kinds)
    for name in kinds:
        yield Comparison(f"SIGKILL to the replacement, beside a compartment that {hogs.DOES[name]}",
                         "ms", {"Bulkhead": times[name], "itself alone": times["alone"]},
                         ratio=0.95)
