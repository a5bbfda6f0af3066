"""Offers the gateway's Unix socket on the sandbox's loopback. It is a convenience, and guards nothing.

It is a bare epoll loop: threads would use up the sandbox's processes, and asyncio is slow to load and to wake.
"""

import select
import socket
import time
from contextlib import suppress

CHUNK = 256 * 1024
EDGES = select.EPOLLIN | select.EPOLLOUT | select.EPOLLET


class Flow:
    """One direction of a connection."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._source, self._sink, self._unsent, self.over = source, sink, memoryview(b""), False

    def step(self) -> bool:
        """Moves one chunk. True if there may be more to move at once."""
        if self.over:
            return False
        try:
            self._unsent = self._unsent or memoryview(self._source.recv(CHUNK))
            if self._unsent:
                self._unsent = self._unsent[self._sink.send(self._unsent) :]
                return True
        except BlockingIOError:
            return False
        except OSError:
            pass
        self.over = True
        with suppress(OSError):
            self._sink.shutdown(socket.SHUT_WR)
        return False


class Connection:
    def __init__(self, client: socket.socket, gateway: socket.socket) -> None:
        self.ends, self.flows = (client, gateway), (Flow(client, gateway), Flow(gateway, client))


def serve(listener: socket.socket, door: str) -> None:
    poller, connections, busy = select.epoll(), dict[int, Connection](), set[Connection]()
    poller.register(listener, select.EPOLLIN)
    while True:
        for descriptor, _ in poller.poll(0 if busy else None):
            if descriptor in connections:
                busy.add(connections[descriptor])
            elif connection := _accept(listener, door):
                for end in connection.ends:
                    connections[end.fileno()] = connection
                    poller.register(end, EDGES)
        for connection in list(busy):
            outward, inward = connection.flows
            if not outward.step() | inward.step():
                busy.remove(connection)
            if outward.over and inward.over:
                for end in connection.ends:
                    del connections[end.fileno()]
                    end.close()


def _accept(listener: socket.socket, door: str) -> Connection | None:
    try:
        client, _ = listener.accept()
        gateway = socket.socket(socket.AF_UNIX)
    except OSError:
        # Out of descriptors, until a connection ends.
        time.sleep(0.1)
        return None
    # If the door is shut, the first read fails, and the client is hung up on.
    with suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.connect(door)
    client.setblocking(False)
    gateway.setblocking(False)
    return Connection(client, gateway)
