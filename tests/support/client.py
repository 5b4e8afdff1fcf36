"""A small JSON client that takes turns among a deployment's web processes."""

import contextlib
import copy
import http.client
import itertools
import json
from dataclasses import dataclass
from functools import cached_property


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @cached_property
    def json(self):
        return json.loads(self.text)

    def __getitem__(self, name):
        assert name in self.json, f"no {name!r} in {self!r}"
        return self.json[name]

    def __repr__(self):
        return f"<{self.status} {self.text[:600]}>"


class Client:
    """A body of bytes goes as it is, and any other as JSON. A status is never an exception."""

    def __init__(self, ports, key=None, timeout=60):
        self.ports, self.key, self.timeout = ports, key, timeout
        self._turns = itertools.cycle(ports)

    def with_key(self, key):
        """A client with another key, which shares this one's turns."""
        other = copy.copy(self)
        other.key = key
        return other

    def request(self, method, path, body=None, headers=None):
        sent = {"Content-Type": "application/json"}
        if self.key:
            sent["Authorization"] = f"Bearer {self.key}"
        sent = {name: value for name, value in (sent | (headers or {})).items() if value is not None}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", next(self._turns), timeout=self.timeout)
        with contextlib.closing(connection):
            connection.request(method, path, data, sent)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode(errors="replace"))

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def put(self, path, body, headers=None):
        return self.request("PUT", path, body, headers)

    def patch(self, path, body):
        return self.request("PATCH", path, body)

    def delete(self, path):
        return self.request("DELETE", path)

    def route(self, **fields):
        return self.post("/v1/route", fields)


def answers(port, path):
    """Whether a server on this port gives 200 for the path yet."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        return Client([port], timeout=5).get(path).status == 200
    return False
