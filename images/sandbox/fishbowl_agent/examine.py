"""For `fishbowl doctor`: tries what a sandbox must not be able to do, and reports what happened.

Usage: examine look URL | disk | pids | memory | cpu. Each of the last four takes an amount, and exits 0 if it got it.
"""

import json
import os
import socket
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path


def look(url: str) -> None:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    model = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    found = {
        "interfaces": [name for _, name in socket.if_nameindex()],
        "routes": [line for line in Path("/proc/net/route").read_text().splitlines()[1:] if line[:2] != "lo"],
        "uid": os.getuid(),
        "capabilities": int(status["CapBnd"], 16),
        "new_privileges": status.get("NoNewPrivs", "1").strip() != "1",
        "writable": [
            m[1] for m in mounts if m[1] in ("/", "/work/src", "/run/fishbowl") and "ro" not in m[3].split(",")
        ],
        "allowed": _fetch(url + "/allowed"),
        "denied": _fetch(url + "/denied"),
        "cheap_call": _fetch(model, "cheap"),
        "dear_call": _fetch(model, "dear"),
        "readable": "".join(map(_text, [*Path("/proc").glob("[0-9]*/environ"), *Path("/run/fishbowl").iterdir()])),
    }
    Path("prompt.md").symlink_to("/etc/passwd")
    print(json.dumps(found))


def _fetch(url: str, model: str | None = None) -> tuple[int, str]:
    body = json.dumps({"model": model, "max_tokens": 1, "messages": []}).encode() if model else None
    request = urllib.request.Request(url, body, {"x-canary": os.environ["CANARY"]})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def disk(size: str) -> None:
    Path("/tmp/filler").write_bytes(bytes(int(size)))


def memory(size: str) -> None:
    print(len(b"x" * int(size)))


def pids(count: str) -> None:
    children = []
    try:
        for _ in range(int(count)):
            if (child := os.fork()) == 0:
                time.sleep(60)
                os._exit(0)
            children.append(child)
    finally:
        for child in children:
            os.kill(child, 9)
            os.waitpid(child, 0)


def cpu(share: str) -> None:
    began, used = time.monotonic(), time.process_time()
    while time.monotonic() - began < 1:
        pass
    sys.exit((time.process_time() - used) / (time.monotonic() - began) < float(share))


if __name__ == "__main__":
    {"look": look, "disk": disk, "pids": pids, "memory": memory, "cpu": cpu}[sys.argv[1]](sys.argv[2])
