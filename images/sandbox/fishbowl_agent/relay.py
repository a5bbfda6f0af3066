"""Offers the gateway's Unix socket on the sandbox's loopback. It is a convenience, and guards nothing."""

import asyncio
import socket
from contextlib import suppress

CHUNK = 256 * 1024


def serve(listener: socket.socket, door: str) -> None:
    async def accept_forever() -> None:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as connections:
            while True:
                try:
                    client, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:
                    await asyncio.sleep(0.1)
                else:
                    connections.create_task(_join(client, door))

    asyncio.run(accept_forever())


async def _join(client: socket.socket, door: str) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as gateway:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.connect(door)
        gateway.setblocking(False)
        await asyncio.gather(_pump(client, gateway), _pump(gateway, client))


async def _pump(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await loop.sock_recv(source, CHUNK):
            await loop.sock_sendall(sink, data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
