"""The user's evaluator, as the host sees it. A candidate's fault is a result; the evaluator's own stops the run."""

import asyncio
import hashlib
import os
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import msgspec

from fishbowl_orchestrator.clock import time_limit
from fishbowl_orchestrator.errors import UsageError
from fishbowl_orchestrator.evaluation import wire
from fishbowl_orchestrator.evaluation.api import Result
from fishbowl_orchestrator.evaluation.code import code_of, fingerprint
from fishbowl_orchestrator.evaluation.pool import Pool
from fishbowl_orchestrator.evaluation.subject import subject
from fishbowl_orchestrator.events import Notice, Report
from fishbowl_orchestrator.genome.genome import Genome, is_clutter
from fishbowl_orchestrator.store.records import Measure
from fishbowl_orchestrator.text import clip

LONGEST_FEEDBACK = 4000
LONGEST_ERROR = 8000
SCENE_BYTES = 2 * 2**20


class EvaluatorFault(UsageError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The evaluator failed, and no generation was counted for it. {what}")


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, seconds: float) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._in, self._out, self._seconds = process, process.stdin, process.stdout, seconds

    def say(self, message: wire.Begin | wire.Answer) -> None:
        self._in.write(wire.line(message))

    async def hear(self) -> wire.FromWorker:
        try:
            async with time_limit(self._seconds):
                if not (line := await self._out.readline()):
                    raise EvaluatorFault(f"Its process ended with exit code {await self._process.wait()}.")
            message: wire.FromWorker = msgspec.json.decode(line, type=wire.FromWorker)
        except TimeoutError:
            raise EvaluatorFault(
                f"It was silent for the {self._seconds:g} s of evolution.evaluation_timeout."
            ) from None
        except ValueError as error:
            raise EvaluatorFault(f"What it gave cannot be used: {error}.") from None
        if isinstance(message, wire.Faulted):
            raise EvaluatorFault(f"\n{message.traceback}")
        return message


class Evaluator:
    """`version` changes with any file in evaluator/, and scores of different versions are never compared."""

    def __init__(self, workers: Sequence[Worker], declared: wire.Declared, version: str, seconds: float) -> None:
        self.axes, self.has_held_out, self.version, self.seconds = declared.axes, declared.held_out, version, seconds
        if len({axis.name for axis in self.axes}) < len(self.axes):
            raise EvaluatorFault("Two of its AXES have one name.")
        self._idle: asyncio.Queue[Worker] = asyncio.Queue()
        for worker in workers:
            self._idle.put_nowait(worker)

    async def measure(self, pool: Pool, genome: Genome) -> Measure:
        result, calls = await self._run(pool, genome, wire.Begin("evaluate"))
        if isinstance(result, str):
            return Measure(fingerprint(genome), error=result)
        if missing := [axis.name for axis in self.axes if axis.name not in result.descriptors]:
            raise EvaluatorFault(f"Its result has no descriptor {missing[0]!r}, which AXES names.")
        if len(scenes := msgspec.json.encode(result.scenes)) > SCENE_BYTES:
            raise EvaluatorFault(f"Its scenes are over the limit of {SCENE_BYTES:,} bytes.")
        return Measure(
            fingerprint(genome),
            score=result.score,
            descriptors=dict(result.descriptors),
            cell=tuple(axis.bin(result.descriptors[axis.name]) for axis in self.axes),
            feedback=clip(result.feedback, LONGEST_FEEDBACK),
            helper_calls=calls,
            scenes=scenes.decode(),
        )

    async def with_held_out(self, pool: Pool, genome: Genome, measure: Measure) -> Measure:
        """In a sandbox of its own, so that nothing seen here can be carried into a score or a prompt."""
        if not self.has_held_out or measure.score is None:
            return measure
        result, _ = await self._run(pool, genome, wire.Begin("held_out"))
        if isinstance(result, str):
            return msgspec.structs.replace(measure, held_out_error=result)
        return msgspec.structs.replace(measure, held_out=result.score)

    async def _run(self, pool: Pool, genome: Genome, begin: wire.Begin) -> tuple[Result | str, dict[str, int]]:
        """A worker that is interrupted is not put back: whatever interrupts it ends the run."""
        worker = await self._idle.get()
        async with subject(pool, code_of(genome), self.seconds) as candidate:
            worker.say(begin)
            while isinstance(message := await worker.hear(), wire.Call):
                worker.say(await candidate.call(message))
        self._idle.put_nowait(worker)
        if isinstance(message, wire.Scored) and not candidate.death:
            return message.result, candidate.helper_calls
        cause = message.cause if isinstance(message, wire.Crashed) else ""
        return clip(candidate.death or cause, LONGEST_ERROR), {}


@asynccontextmanager
async def open_evaluator(
    folder: Path, workers: int, seconds: float, report: Report = lambda _: None
) -> AsyncIterator[Evaluator]:
    """Every worker loads the evaluator now, so an edit to it waits for the next start."""
    if not (folder / wire.ENTRY_FILE).is_file():
        raise UsageError(f"evolution.judge needs an evaluator, and there is no {folder / wire.ENTRY_FILE}.")
    digests = _digests(folder)
    version = hashlib.sha256(repr(digests).encode(errors="replace")).hexdigest()[:16]
    async with AsyncExitStack() as stack:
        started = [await stack.enter_async_context(_worker(folder, seconds)) for _ in range(workers)]
        declared, *_ = [await worker.hear() for worker in started]
        assert isinstance(declared, wire.Declared)
        try:
            yield Evaluator(started, declared, version, seconds)
        finally:
            if changed := digests.items() ^ _digests(folder).items():
                what = f"evaluator/{min(changed)[0]} changed during this run, so the next has a new evaluator."
                report(Notice(f"{what} What an evaluator writes belongs in a .log file or a dot-folder.", warning=True))


@asynccontextmanager
async def _worker(folder: Path, seconds: float) -> AsyncIterator[Worker]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-B", "-P", "-m", f"{__package__}.worker"),
        cwd=folder,
        env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"},
        stdin=pipe,
        stdout=pipe,
        limit=wire.LONGEST_LINE,
        start_new_session=True,
    )
    try:
        yield Worker(process, seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()


def _digests(folder: Path) -> dict[str, bytes]:
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        skipped = name.suffix == ".log" or any(is_clutter(part) or part.startswith(".") for part in name.parts)
        if path.is_file() and not skipped:
            with path.open("rb") as file:
                found[str(name)] = hashlib.file_digest(file, "sha256").digest()
    return found
