"""Runs in a container: client MEASURE HOST:PORT PROXY_PORT. Prints a line of JSON. Proxy port 0 means direct."""

import http.client
import json
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

REQUESTS, STREAMS = 1000, 25
measure, place, proxy = sys.argv[1], sys.argv[2], int(sys.argv[3])
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE


def connect():
    connection = http.client.HTTPSConnection(f"127.0.0.1:{proxy}" if proxy else place, context=context)
    if proxy:
        connection.set_tunnel(place)
    connection.connect()
    return connection


def send(connection, path, method="GET", body=None):
    connection.request(method, path, body)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response


def small():
    """Milliseconds a request."""
    send(connection := connect(), "/small").read()
    began = time.perf_counter()
    for _ in range(REQUESTS):
        send(connection, "/small").read()
    return (time.perf_counter() - began) * 1000 / REQUESTS


def bulk(mebibytes=256):
    """Megabytes a second."""
    response, began, size = send(connect(), f"/bulk/{mebibytes}"), time.perf_counter(), 0
    while chunk := response.read(2**20):
        size += len(chunk)
    assert size == mebibytes * 2**20
    return size / 1e6 / (time.perf_counter() - began)


def download():
    return bulk(1024)


def upload():
    return send(connect(), "/small", "PUT", (bytes(2**20) for _ in range(300))).status


def streams():
    """The mean seconds that a stream took, and how many milliseconds each event was on its way."""

    def one(connection):
        body = {"model": "claude-opus-5-6", "max_tokens": 999, "stream": True, "messages": []}
        began = time.perf_counter()
        events = (
            json.loads(line[5:])
            for line in send(connection, "/v1/messages", "POST", json.dumps(body))
            if line.startswith(b"data:")
        )
        delays = [(time.time() - float(event["delta"]["text"])) * 1000 for event in events if "index" in event]
        return time.perf_counter() - began, delays

    with ThreadPoolExecutor(STREAMS) as threads:
        times, delays = zip(*threads.map(one, [connect() for _ in range(STREAMS)]), strict=True)
    return sum(times) / STREAMS, [delay for stream in delays for delay in stream]


print(json.dumps(globals()[measure]()))
