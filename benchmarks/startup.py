"""`fishbowl run` with one proxied request, beside `docker run` of the same command with no gateway."""

from benchmarks.pairs import docker_run, in_turns, report, seconds
from support.cli import FISHBOWL
from support.servers import serve


def main(home):
    with serve() as server:
        command = ["python3", "-c", f"import urllib.request as r; assert r.urlopen('{server.url}').read() == b'hello'"]
        ours = [*FISHBOWL, "run", "--allow", server.place, "--", *command]
        theirs = [*docker_run("sandbox", "--network", "host"), *command]
        pairs = in_turns(lambda: seconds(ours, cwd=home), lambda: seconds(theirs), 9)
    report("run, with one request", pairs, "s", "at most 3")
