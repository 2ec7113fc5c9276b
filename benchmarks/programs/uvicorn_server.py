"""Serves JSON with uvicorn on loopback, to a client in a fork that keeps it busy."""

import json
import os
import socket
from typing import Any

import uvicorn

REQUEST = b"GET /rows HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def app(_scope: Any, _receive: Any, send: Any) -> None:
    body = json.dumps([{"id": each, "name": f"row {each}"} for each in range(50)]).encode()
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def load(address: tuple[str, int]) -> None:
    connections = [socket.create_connection(address) for _ in range(32)]
    for connection in connections:
        connection.sendall(REQUEST)
    connections[0].recv(1, socket.MSG_PEEK)
    print("ready", flush=True)
    while True:
        for connection in connections:
            while not (part := connection.recv(1 << 16)).endswith(b"]"):
                if not part:
                    return
            connection.sendall(REQUEST)


listener = socket.create_server(("127.0.0.1", 0))
# asyncio leaves this socket as it is, and each body would wait 40 ms for an acknowledgement.
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
# Forked twice, so that the client is no descendant, and is not profiled.
if os.fork() == 0:
    if os.fork() == 0:
        load(listener.getsockname())
    os._exit(0)
os.wait()
uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off")).run([listener])
