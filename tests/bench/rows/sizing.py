"""The pool that Bulkhead picks, against other sizes under the same quota."""

import contextlib
from collections.abc import Iterator
from statistics import median

from harness import MIB, Bench, pss_bytes, require, since, turns
from product import GATED, Bulkhead, Keys
from results import Comparison, Curve, Finding, samples
from traffic import APP, load

LARGE_HOST = 64


def cpu_pool(bench: Bench) -> Iterator[Finding]:
    """a saturated pool sized from its quota, against one of 64"""
    keys: Keys = {"command": APP, "workload": "cpu", "memory": "2G", **GATED}
    rival = f"{LARGE_HOST} workers"
    pools = {"Bulkhead": Bulkhead(bench, {"app": keys}),
             rival: Bulkhead(bench, {"app": {**keys, "workers": LARGE_HOST}})}
    p99s = {factor: samples() for factor in (1.1, 1.5)}
    rates, memory = samples(), samples()
    with contextlib.ExitStack() as stack:
        for pool in pools.values():
            stack.enter_context(pool.running())
        for seed, name in turns(pools, bench.pick(7, 1)):
            # Anew each time: the outcome turns on how far the load really is above capacity.
            capacity = load(bench, pools["Bulkhead"].port("app"), 0.5, path="/64", connections=2,
                            warm=200).rate
            for factor, found in p99s.items():
                # Load goes on for a whole `max_wait`, or old waiters would be served as it ends.
                traffic = load(bench, pools[name].port("app"), bench.pick(2.5, 1), path="/64",
                               rate=round(factor * capacity), warm=1000, cool=1000, seed=seed)
                require(not traffic.broken + traffic.abandoned, f"some went unanswered: {traffic}")
                found[name].append(traffic.p99_ms)
            rates[name].append(traffic.rate)
            memory[name].append(pss_bytes(pools[name].workers("app")) / MIB)
    title = "Pool sized from its quota"
    for factor, found in p99s.items():
        yield Comparison(f"{title}: p99 at {factor}x capacity", "ms", found, ratio=2)
    yield Comparison(f"{title}: memory", "MiB", memory, ratio=10)
    yield Comparison(f"{title}: throughput", "requests a second", rates, higher=True, ratio=0.95)


def io_pool(bench: Bench) -> Iterator[Finding]:
    """throughput against the size of an I/O-bound pool"""
    keys: Keys = {"command": bench.program("server"), "workload": "io", "cpu_time": "0.5ms",
                  "io_time": "20ms", **GATED}
    picked = Bulkhead(bench, {"app": keys}).planned_workers()
    rates = samples()
    sizes = sorted({picked, *bench.pick([1, 2, 4, 8, 16, 32, 48, 64, 128], [1, 64])})
    for number, size in turns(sizes, bench.pick(3, 1)):
        if size < 32 and number > 0:
            continue
        bulkhead = Bulkhead(bench, {"app": {**keys, "workers": size}})
        with bulkhead.running():
            # The warm-up spends the quota's burst.
            traffic = load(bench, bulkhead.port("app"), 1, path="/work/500/20000",
                           connections=size + 2, warm=100 if size < 32 else 600)
        rates[str(size)].append(traffic.all_served().rate)
    best = max(rates.keys() - {str(picked)}, key=lambda size: median(rates[size]))
    yield Comparison(f"I/O-bound pool of {picked}, from the formula", "requests a second",
                     {"Bulkhead": rates[str(picked)], "one for each core": rates["1"],
                      f"the sweep's best ({best})": rates[best]}, higher=True, ratio=0.95)
    yield Curve("0.5 ms of CPU and 20 ms of waiting, `cpu = 1`", "requests a second", rates,
                picked, "io-pool")


def batch(bench: Bench) -> Iterator[Finding]:
    """time against the size of a CPU-bound pool"""
    for quota in (1, 2):
        keys: Keys = {"command": f"{APP} {bench.pick(49152, 8192)}", "workload": "cpu",
                      "oneshot": "yes", "cpu": quota}
        times = samples()
        for _, size in turns([1, 2, 4, 8, 16], bench.pick(3, 1)):
            with Bulkhead(bench, {"app": {**keys, "workers": size}}).start() as process:
                require(process.child.wait() == 0, "the batch failed")
                times[str(size)].append(since(process.started) / 1000)
        yield Curve(f"A batch of compression, `cpu = {quota}`", "seconds", times,
                    Bulkhead(bench, {"app": keys}).planned_workers(), "batch")
