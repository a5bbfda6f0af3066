"""Calls a candidate's functions for the host: a request a line on stdin, and a reply a line on stdout.

The image's own Python runs this, so that the candidate has the image's packages. It needs only the standard library.
The candidate shares this process and can say what it likes, so a reply is worth no more than a return value.
"""

from __future__ import annotations

import base64
import functools
import importlib
import json
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

SEARCHED = ["/tmp/evaluator", "/work/data/tools"]
LONGEST_ERROR = 6000
helper_calls: Counter[str] = Counter()


class OutOfTime(BaseException):
    """Not an `Exception`, so that a candidate's own `except Exception` lets it through."""


def out_of_time(*_: object) -> None:
    raise OutOfTime("the call used up its processor time")


@functools.cache
def library() -> ModuleType:
    if not Path("tools/lib").is_dir() and not Path("tools/lib.py").exists():
        sys.modules["lib"] = ModuleType("lib")
    lib = importlib.import_module("lib")
    for name, helper in list(vars(lib).items()):
        if getattr(helper, "__module__", None) == f"lib.{name}" and callable(helper):
            setattr(lib, name, counting := counted(name, helper))
            setattr(sys.modules[f"lib.{name}"], name, counting)
    return lib


def counted(name: str, helper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(helper)
    def call(*arguments: Any, **options: Any) -> Any:
        helper_calls[name] += 1
        return helper(*arguments, **options)

    return call


def outcome(request: dict[str, Any], arguments: list[Any]) -> str:
    module, _, name = request["function"].rpartition(".")
    try:
        lib = library()
        function = getattr(importlib.import_module(module), name)
        signal.setitimer(signal.ITIMER_PROF, each := request["each"] or 0)
        began = time.process_time()
        try:
            value = function(*(lib if place in request["lib"] else given for place, given in enumerate(arguments)))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        # A bare `except` swallows the timer's exception.
        if each and time.process_time() - began > each:
            out_of_time()
    except BaseException as error:  # noqa: BLE001
        return json.dumps({"error": described(error)})
    try:
        return json.dumps({"value": value}, allow_nan=False, default=plain)
    except (ValueError, TypeError, RecursionError) as error:
        return json.dumps({"error": f"{request['function']} must return plain data, with no NaN or infinity: {error}"})


def plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it returned a {type(value).__name__}")
    return value.tolist()


def described(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename != __file__ and "importlib" not in frame.filename]
    text = "".join([*traceback.format_list(own[-8:]), *traceback.format_exception_only(type(error), error)])
    return text.encode(errors="replace").decode()[-LONGEST_ERROR:].rstrip()


def processes() -> set[str]:
    return set(filter(str.isdigit, os.listdir("/proc")))  # noqa: PTH208


def main() -> None:
    # What the candidate prints goes to stderr, and cannot be taken for a reply.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = [*SEARCHED, *sys.path[1:], str(Path(__file__).parents[1])]
    signal.signal(signal.SIGPROF, out_of_time)
    random.seed(0)
    me, at_start = os.getpid(), processes()
    print("ready", file=replies)
    for request in map(json.loads, requests):
        for name, content in request["files"].items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(base64.b64decode(content))
            # importlib.invalidate_caches() would first load importlib.metadata, which takes longer than most calls.
            sys.path_importer_cache.clear()
        outcomes = ",".join(outcome(request, arguments) for arguments in request["arguments"])
        if os.getpid() != me:
            os._exit(0)
        rest = {"id": request["id"], "calls": helper_calls, "forked": bool(processes() - at_start)}
        print(f'{{"outcomes":[{outcomes}],{json.dumps(rest)[1:]}', file=replies)


if __name__ == "__main__":
    main()
