"""Makes every open of one file hang, as a dead file server would, until this program ends."""

import ctypes
import os
import signal
import sys
from pathlib import Path

FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD = 4, 1, 0x10000, -100

signal.alarm(240)
libc = ctypes.CDLL(None, use_errno=True)
watcher = libc.fanotify_init(FAN_CLASS_CONTENT, os.O_RDONLY)
path = sys.argv[1]
if libc.fanotify_mark(watcher, FAN_MARK_ADD, ctypes.c_uint64(FAN_OPEN_PERM), AT_FDCWD,
                      path.encode()) < 0:
    sys.exit(f"fanotify: {os.strerror(ctypes.get_errno())}")
Path(f"{path}.armed").touch()
while os.read(watcher, 4096):
    Path(f"{path}.caught").touch()
