"""A loopback server that stands in for both an allowed host and the provider, and says what reached it."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field


@dataclass
class Witness:
    port: int = 0
    # The head of each request.
    seen: list[str] = field(default_factory=list)

    def saw(self, path: str) -> list[str]:
        return [head for head in self.seen if head.split()[1:2] == [path]]


@asynccontextmanager
async def witness(canary: str) -> AsyncIterator[Witness]:
    """Echoes the canary to whoever already has it. To all else, and as a provider, it answers 401."""
    found = Witness()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            found.seen.append(head := (await reader.readuntil(b"\r\n\r\n")).decode(errors="replace"))
            if length := re.search(r"content-length: (\d{1,4})\r", head, re.IGNORECASE):
                await reader.readexactly(int(length[1]))
            status, body = ("200 OK", canary) if f"x-canary: {canary}" in head.lower() else ("401 No", "")
            writer.write(
                f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            )
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        found.port = server.sockets[0].getsockname()[1]
        yield found
