"""A genome as a tar stream. One from a sandbox is read in memory, and never unpacked."""

import io
import tarfile
import time
from collections.abc import Iterator

from fishbowl_orchestrator.genome.genome import (
    TOTAL_BYTES,
    BadGenome,
    File,
    Genome,
    admit,
    admit_files,
    check_size,
    is_clutter,
)

# Room for clutter and for tar's own headers.
ARCHIVE_BYTES = 3 * TOTAL_BYTES


def pack(genome: Genome) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in genome.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode, member.mtime = len(file.content), 0o755 if file.executable else 0o644, time.time()
            archive.addfile(member, io.BytesIO(file.content))
    return buffer.getvalue()


def unpack(data: bytes) -> Genome:
    return admit(unpack_files(data).items())


def unpack_files(data: bytes) -> Genome:
    try:
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            return admit_files(_files(archive))
    except (tarfile.TarError, ValueError, RecursionError, OverflowError) as error:
        raise BadGenome(f"its files did not arrive whole ({error})") from None


def _files(archive: tarfile.TarFile) -> Iterator[tuple[str, File]]:
    for member in archive:
        path = member.name.removeprefix("./")
        if member.size < 0:
            raise ValueError("a negative size")
        if member.isdir() or any(map(is_clutter, path.split("/"))):
            continue
        if not member.isreg() or member.issparse():
            kind = "a link" if member.issym() or member.islnk() else "not a regular file"
            raise BadGenome(f"{path[:200]!r} is {kind}")
        check_size(path, member.size)
        content = archive.extractfile(member)
        assert content
        yield path, File(content.read(), bool(member.mode & 0o100))
