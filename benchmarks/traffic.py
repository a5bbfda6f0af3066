"""The gateway with its policy, meter and audit log, beside bare mitmdump and beside no proxy. All of it is over TLS."""

import asyncio
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pairs import docker_run, report
from fishbowl_orchestrator.budget.billing import Billing
from fishbowl_orchestrator.budget.fail_fast import FailFastGate
from fishbowl_orchestrator.project.paths import Project
from fishbowl_orchestrator.project.settings.live import LiveSettings
from fishbowl_orchestrator.providers.account import ProviderAccount
from fishbowl_orchestrator.providers.credentials import FixedCredential, key_token
from fishbowl_orchestrator.providers.demo.messages import event
from fishbowl_orchestrator.store.ledger import Ledger
from fishbowl_proxy.protocol import RELAY_PORT, Access, Provider
from support.cli import eventually
from support.gateway import open_bench, peak_memory
from support.provider import KEY
from support.servers import serve

CLIENT = Path(__file__).with_name("client.py").read_bytes()
BLOCK = bytes(2**20)
# One pair's ratio can be half or twice the next one's, so it takes this many to pin the median down.
PAIRS = 81
# A reply of 20 seconds, which is about a thousand tokens.
EVENTS, GAP = 1000, 0.02


def respond(handler):
    if handler.path == "/small":
        handler.reply()
    elif handler.path.startswith("/bulk/"):
        handler.begin(200, {"content-length": (count := int(handler.path[6:])) * len(BLOCK)})
        handler.wfile.writelines([BLOCK] * count)
    else:
        handler.stream(paced())


def paced():
    """Each event says when it was sent."""
    yield event("message_start", message={"usage": {"input_tokens": 1, "output_tokens": 1}})
    began = time.perf_counter()
    for number in range(1, EVENTS + 1):
        time.sleep(max(0, began + number * GAP - time.perf_counter()))
        yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": str(time.time())})
    yield event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": EVENTS})
    yield event("message_stop")


@contextmanager
def bare_mitmdump():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["-q", "--listen-host", "127.0.0.1", "-p", str(port), "--ssl-insecure", "--set", "stream_large_bodies=1m"]
    start = ["python3", "-c", "from mitmproxy.tools.main import mitmdump; mitmdump()", *options]
    container = subprocess.check_output([*docker_run("gateway", "-d", "--network", "host"), *start], text=True)

    def listening():
        with socket.socket() as knock:
            return knock.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listening)
        yield port
    finally:
        subprocess.run(["docker", "kill", container.strip()], check=True, capture_output=True)


def real_gate(home, server):
    """Has each call reserved and settled in a real ledger."""

    def make(db, run):
        credential, settings = FixedCredential("", key_token("anthropic", KEY)), LiveSettings(Project.find(home))
        return FailFastGate(
            Billing(
                Ledger(db, run),
                {"default": ProviderAccount(Provider("anthropic", server.url), credential)},
                settings,
                lambda _: None,
            )
        )

    return make


async def measure(home, server, mitmdump):
    async def ours(name):
        done = await client.sandbox.run(
            ["python3", "-", name, server.place, str(RELAY_PORT)], stdin=CLIENT, timeout=300
        )
        assert done.exit_code == 0, done.stderr.decode()
        return json.loads(done.stdout)

    async def theirs(name, proxy):
        command = [*docker_run("sandbox", "-i", "--network", "host"), "python3", "-", name, server.place, str(proxy)]
        return json.loads(await asyncio.to_thread(subprocess.check_output, command, input=CLIENT))

    async def pairs(name, proxy, rounds):
        return [(await ours(name), await theirs(name, proxy)) for _ in range(rounds)]

    async with (
        open_bench(home, server.url, attendant=real_gate(home, server)) as bench,
        bench.sandbox(Access((server.place,))) as client,
    ):
        idle = await peak_memory(bench) / 1e6
        for name, title in (("download", "memory, 1 GiB download"), ("upload", "memory, and a 300 MiB upload")):
            await ours(name)
            report(title, [(await peak_memory(bench) / 1e6, idle)], "MB", "at most 1.5")
        report("a small request", await pairs("small", mitmdump, PAIRS), "ms", "at most 1.25")
        report("a bulk download", await pairs("bulk", mitmdump, PAIRS), "MB/s", "at least 0.85")
        streamed = await pairs("streams", 0, 3)
    report("25 model streams", [(ours[0], direct[0]) for ours, direct in streamed], "s", "at most 1.02")
    for title, side in zip(("through the gateway", "direct"), zip(*streamed, strict=True), strict=True):
        delays = sorted(delay for _, some in side for delay in some)
        late, (middle, high) = (
            sum(delay >= GAP * 1000 for delay in delays),
            (delays[len(delays) * p // 100] for p in (50, 99)),
        )
        print(f"  an event {title}: median {middle:.1f} ms, 99% {high:.1f} ms; {late} of {len(delays)} took 20 ms")


def main(home):
    with serve(respond, tls="localhost") as server, bare_mitmdump() as mitmdump:
        asyncio.run(measure(home, server, mitmdump))
