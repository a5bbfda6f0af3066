"""What a container is denied. This is the whole of the isolation that Docker is asked for."""

import math
from pathlib import PurePosixPath
from typing import Any

from docker.types import LogConfig
from docker.types import Mount as DockerMount

from fishbowl_orchestrator.sandbox.interface import DATA, DOOR, Spec
from fishbowl_proxy.protocol import CA_NAME, PLACEHOLDER_KEY, RELAY_PORT

INODES = 100_000
OPEN_FILES = 4096
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON")
CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)


def hardened(memory: int, pids: int) -> dict[str, Any]:
    """What sandboxes and the gateway share."""
    return {
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "init": True,
        "mem_limit": memory,
        "memswap_limit": memory,
        "pids_limit": pids,
        # Docker's log has no size limit, and would keep a copy of the gateway's control channel.
        "log_config": LogConfig(type="none"),
    }


def host_config(spec: Spec, user: tuple[int, int], engine_cpus: int) -> dict[str, Any]:
    limits = spec.limits
    scratch = f"exec,nosuid,nodev,size={limits.disk},nr_inodes={INODES},uid={user[0]},gid={user[1]},mode=1777"
    mounts = [DockerMount(m.target, str(m.source), "bind", read_only=not m.writable) for m in spec.mounts]
    for mount in mounts:
        # Read-only does not reach a filesystem that is mounted below the source, so leave those out.
        mount["BindOptions"] = {"NonRecursive": True}
    if spec.door:
        mounts.append(DockerMount(DOOR, spec.door, read_only=True, no_copy=True))
    # A tmpfs inside one of the user's mounts would hide their files, and lose what is written there.
    own = [
        path for path in (DATA, "/tmp") if not any(PurePosixPath(path).is_relative_to(m.target) for m in spec.mounts)
    ]
    declared = [path for path in spec.scratch if all(path != mount.target for mount in spec.mounts)]
    return hardened(limits.memory, limits.pids) | {
        "network_mode": "none",
        "nano_cpus": int(min(limits.cpus, engine_cpus) * 1e9),
        "ulimits": [{"Name": "nofile", "Soft": OPEN_FILES, "Hard": OPEN_FILES}, {"Name": "core", "Soft": 0, "Hard": 0}],
        "tmpfs": dict.fromkeys([*own, *declared], scratch) | dict.fromkeys(spec.hidden, "ro,size=4k"),
        "mounts": mounts,
        "runtime": spec.runtime,
    }


def environment(spec: Spec) -> dict[str, str]:
    # Numeric libraries start a thread for each of the host's cores, whatever the sandbox may use.
    threads = {f"{library}_NUM_THREADS": str(math.ceil(spec.limits.cpus)) for library in THREAD_VARIABLES}
    return {"HOME": "/tmp", "LANG": "C.UTF-8", **threads, **(_way_out() if spec.door else {}), **spec.env}


def _way_out() -> dict[str, str]:
    relay = f"http://127.0.0.1:{RELAY_PORT}"
    # Only 127.0.0.1 goes direct, so `localhost` reaches the gateway and means the user's machine.
    proxies = {"http_proxy": relay, "https_proxy": relay, "no_proxy": "127.0.0.1"}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(CA_VARIABLES, f"{DOOR}/{CA_NAME}"),
        "NODE_USE_ENV_PROXY": "1",
        "ANTHROPIC_BASE_URL": relay,
        "ANTHROPIC_API_KEY": PLACEHOLDER_KEY,
        "OPENAI_BASE_URL": f"{relay}/v1",
        "OPENAI_API_KEY": PLACEHOLDER_KEY,
    }
