#!/usr/bin/python3
"""gate_canned.py [CERTIFICATE ENDING]

Answers each request with the bytes of the file `reply`, and closes.
Writes its port to `port`, and the last request to `request`.
With a certificate it speaks TLS, and sends a closure alert if the file ENDING says `alert`.
"""

import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path


def serve(connection):
    Path("request").write_bytes(connection.recv(65536))
    connection.sendall(Path("reply").read_bytes())


def serve_tls(connection, certificate, ending):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    context.load_cert_chain(f"{certificate}.pem", f"{certificate}.key")
    with context.wrap_socket(connection, server_side=True) as secure:
        serve(secure)
        if Path(ending).read_text().strip() == "alert":
            secure.unwrap().close()
            Path("closed").write_text("with an alert")


listener = socket.create_server(("127.0.0.1", 0))
Path("port").write_text(str(listener.getsockname()[1]))
while True:
    with listener.accept()[0] as accepted, suppress(OSError):
        (serve_tls if sys.argv[1:] else serve)(accepted, *sys.argv[1:])
