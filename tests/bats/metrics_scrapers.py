#!/usr/bin/env python3
"""metrics_scrapers.py HOST:PORT COUNT: scrapers that stall, half before asking and half after."""
import socket
import sys
import time

host, port = sys.argv[1].rsplit(":", 1)
held = []
for i in range(int(sys.argv[2])):
    scraper = socket.socket()
    scraper.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    scraper.connect((host, int(port)))
    scraper.sendall(b"GET /metrics HTTP/1.1\r\n" + b"Host: a\r\n\r\n" * (i % 2))
    held.append(scraper)
print("stalled", flush=True)
time.sleep(120)
