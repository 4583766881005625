"""What an upgrade hands over, as a file.

state.py record FILE PROGRAM ARGUMENT...  in place of the installed bulkhead: writes it to FILE
state.py replay FILE PROGRAM ARGUMENT...  hands FILE to PROGRAM here, and leaves it in given.json
state.py compare FILE                     prints what FILE has lost of given.json
"""

import fcntl
import json
import os
import select
import signal
import socket
import stat
import struct
import sys
import time
from pathlib import Path

VARIABLE = "BULKHEAD_HANDOVER"
RECORDED_IN, RECORDED_RUNDIR = "/srv/shop", "/run/bulkhead/shop"
CHUNK, HIGH_FD, HOUR = 64, 256, 3600_000_000
ORDER_MODE, ROLE_RETIRE = 2, 1
# These change with any upgrade, or belong to the processes that it replaces.
FLEETING = {"fds", "serial", "events.last", "logging.pid", "logging.socket", "logging.leaving",
            "logging.bequest", "gates.gates.processes", "control.clients.request.after",
            "control.clients.request.looked", "logging.channels.file"}


def describe(fd):
    link, mode = os.readlink(f"/proc/self/fd/{fd}"), os.fstat(fd).st_mode
    if stat.S_ISSOCK(mode):
        it = socket.socket(fileno=fd)
        name = it.getsockname()
        found = {"kind": "socket", "family": it.family, "type": it.type,
                 "path": name if isinstance(name, str) else "",
                 "listens": it.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)}
        it.detach()
        return found
    if stat.S_ISFIFO(mode):
        return {"kind": "pipe", "writes": fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_WRONLY}
    if link.startswith("/memfd:"):
        data = os.pread(fd, os.fstat(fd).st_size, 0)
        return {"kind": "memory", "size": len(data), "seals": fcntl.fcntl(fd, fcntl.F_GET_SEALS),
                "bytes": {at: data[at:at + CHUNK].hex() for at in range(0, len(data), CHUNK)
                          if any(data[at:at + CHUNK])}}
    return {"kind": "eventfd"} if "eventfd" in link else {"kind": "path", "path": link}


def retire(logging):
    bequest = os.memfd_create("bequest")
    with socket.socket(fileno=os.dup(logging["socket"])) as logger:
        socket.send_fds(logger, [bytes(4)], [bequest])
    os.waitid(os.P_PID, logging["pid"], os.WEXITED | os.WNOWAIT)
    return os.pread(bequest, 1 << 24, 0).hex()


def record(file, *command):
    if VARIABLE in os.environ:
        state = json.loads(os.pread(int(os.environ[VARIABLE]), 1 << 24, 0))
        whole = {"now": time.monotonic_ns() // 1000, "state": state,
                 "descriptors": {fd: describe(fd) for fd in state["fds"]},
                 "bequest": retire(state["logging"])}
        Path(file).write_text(json.dumps(whole, separators=(",", ":")) + "\n")
    os.execv(command[0], command)


def make_socket(it):
    is_mailbox = it["path"] and it["type"] == socket.SOCK_DGRAM
    if it["family"] == socket.AF_UNIX and not it["listens"] and not is_mailbox:
        return [end.detach() for end in socket.socketpair(type=it["type"])]
    made = socket.socket(it["family"], it["type"] | socket.SOCK_NONBLOCK)
    made.bind(it["path"] if it["family"] == socket.AF_UNIX else ("127.0.0.1", 0))
    if it["listens"]:
        made.listen()
    return [made.detach()]


def make(it):
    """A descriptor of that kind, and its other end if it has one."""
    if it["kind"] == "socket":
        return make_socket(it)
    if it["kind"] == "pipe":
        return os.pipe()[::-1 if it["writes"] else 1]
    if it["kind"] == "eventfd":
        return [os.eventfd(1, os.EFD_NONBLOCK)]
    if it["kind"] == "path":
        folder = os.path.isdir(it["path"])
        return [os.open(it["path"], 0 if folder else os.O_RDWR | os.O_CREAT | os.O_APPEND)]
    fd = os.memfd_create("area", os.MFD_ALLOW_SEALING)
    os.truncate(fd, it["size"])
    for at, data in it["bytes"].items():
        os.pwrite(fd, bytes.fromhex(data), int(at))
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, it["seals"])
    return [fd]


def out_of_the_way(fd):
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, HIGH_FD)
    os.close(fd)
    return moved


def stand_in(act):
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        signal.alarm(240)
        act()
    finally:
        os._exit(0)


def play_logger(fd, bequest):
    _, [left], _, _ = socket.recv_fds(socket.socket(fileno=fd), 4, 1)
    os.write(left, bytes.fromhex(bequest))


def play_gate(fd):
    while struct.unpack_from("I4xI", os.read(fd, 1 << 12)) != (ORDER_MODE, ROLE_RETIRE):
        pass


def play_callers(state, peers):
    """Each worker ends a line. What each caller is sent goes to a file named after its request."""
    files = {peers[client["socket"]]: f"{client['request']['command']}.reply"
             for client in state["control"]["clients"]}
    for stream in state["logging"]["streams"]:
        if stream["reader"]:
            files[peers[stream["fd"]]] = "logs.reply"
        else:
            os.write(peers[stream["fd"]], b"after\n")
    supervisor = os.getppid()
    while os.getppid() == supervisor:
        for fd in select.select(list(files), [], [], 0.1)[0]:
            data = os.read(fd, 1 << 16)
            with open(files[fd] if data else files.pop(fd), "ab") as reply:
                reply.write(data)


def transplant(value, key, pids, now):
    """Pids, times and cgroups mean nothing outside the boot that they were recorded in."""
    if isinstance(value, dict):
        return {name: transplant(item, name, pids, now) for name, item in value.items()}
    if isinstance(value, list):
        return [transplant(item, key, pids, now) for item in value]
    if key.endswith("hierarchies"):
        return 0
    if key in ("pid", "child.pid", "group") and value > 0:
        if value not in pids:
            pids[value] = stand_in(lambda: os.execvp("sleep", ["sleep", "240"]))
        return pids[value]
    recent = isinstance(value, int) and abs(value - now["then"]) < HOUR
    return value - now["then"] + now["here"] if recent else value


def replay(file, *command):
    here, rundir = os.getcwd(), f"/run/bulkhead/{os.environ['BULKHEAD_INSTANCE']}"
    text = Path(file).read_text().replace(RECORDED_RUNDIR, rundir).replace(RECORDED_IN, here)
    whole = json.loads(text.replace(RECORDED_IN.encode().hex(), here.encode().hex()))
    state = whole["state"]
    for channel in state["logging"]["channels"]:
        channel["path"] = list(bytes(channel["path"]).replace(RECORDED_IN.encode(), here.encode()))
    os.makedirs(rundir)
    ends = {int(fd): [out_of_the_way(end) for end in make(it)]
            for fd, it in whole["descriptors"].items()}
    peers = {fd: both[-1] for fd, both in ends.items()}

    logger = peers[state["logging"]["socket"]]
    pids = {state["logging"]["pid"]: stand_in(lambda: play_logger(logger, whole["bequest"]))}
    for gate in state["gates"]["gates"]:
        for process in gate["processes"]:
            pids[process["pid"]] = stand_in(lambda: play_gate(peers[process["control"]]))
    stand_in(lambda: play_callers(state, peers))
    state = transplant(state, "", pids, {"then": whole["now"], "here": time.monotonic_ns() // 1000})
    Path("given.json").write_text(json.dumps(state))

    for fd, both in ends.items():
        os.dup2(both[0], fd)
        os.close(both[0])
    fcntl.lockf(state["lock"], fcntl.LOCK_EX)
    given = os.open("given.json", os.O_RDONLY)
    os.set_inheritable(given, True)
    os.execve(command[0], command, {**os.environ, VARIABLE: str(given)})


def losses(old, new, path):
    if path in FLEETING:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key, item in old.items():
            yield from losses(item, new.get(key, "missing"), f"{path}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(new) >= len(old):
        for item, successor in zip(old, new):
            yield from losses(item, successor, path)
    elif old != new:
        yield f"{path}: {old} became {new}"


def compare(file):
    old, new = json.loads(Path("given.json").read_text()), json.loads(Path(file).read_text())
    for state in old, new["state"]:
        clients = state["control"]["clients"]
        clients[:] = [it for it in clients if it["request"]["command"] != "upgrade"]
    sys.exit("\n".join(losses(old, new["state"], "")) or 0)


{"record": record, "replay": replay, "compare": compare}[sys.argv[1]](*sys.argv[2:])
