"""The first program in a sandbox: starts the relay if there is a door, then becomes the command.

Usage: launch PORT SOCKET [COMMAND...]. With no command it idles, and the host runs commands beside it.
"""

import os
import signal
import socket
import sys
import time


def start_relay(port: int, door: str) -> None:
    # Listening before the fork means that the command's first request cannot come too early.
    with socket.create_server(("127.0.0.1", port), backlog=512) as listener:
        if child := os.fork():
            os.waitpid(child, 0)
            return
        # Orphaned and in its own session, the relay is not the command's child and does not get its Ctrl-C.
        os.setsid()
        if os.fork() == 0:
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in (0, 1, 2):
                os.dup2(nowhere, stream)
            from fishbowl_agent.relay import serve

            serve(listener, door)
        os._exit(0)


def wait_until_open(door: str) -> None:
    """The gateway's last step in opening a door is to let everyone write to it."""
    while not (os.path.exists(door) and os.stat(door).st_mode & 0o002):  # noqa: PTH110, PTH116
        time.sleep(0.005)


def become(command: list[str]) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"fishbowl: {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def main(port: str, door: str, *command: str) -> None:
    if door:
        start_relay(int(port), door)
        wait_until_open(door)
    if command:
        become(list(command))
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
