"""Moves a folder in or out as a tar stream, since `docker cp` cannot see into a tmpfs. Usage: files put|get FOLDER."""

import sys
import tarfile


def main(direction: str, folder: str) -> None:
    try:
        if direction == "put":
            with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
                archive.extractall(folder, filter="data")
            sys.stdin.buffer.read()
        else:
            with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
                archive.add(folder, arcname=".")
    except (OSError, RecursionError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
