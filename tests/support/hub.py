"""A server on this machine that answers as the Hugging Face hub does, for `someone/model`."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NAME = "someone/model"
DROP = "close the connection without an answer"


class Hub(ThreadingHTTPServer):
    """A repository, and the requests for it.

    Attributes:
        commits: Each commit's files by their paths. The last is the head.
        before_answer: Takes a request's path, and may return a status to fail it with, or `DROP`.
        failure_headers: Those of such a failure.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.requests, self.before_answer = {}, [], lambda path: None
        self.failure_headers = {}

    def push(self, files):
        as_bytes = {
            path: (c if isinstance(c, str) else json.dumps(c)).encode() for path, c in files.items()
        }
        self.commits[f"{len(self.commits) + 1:040x}"] = as_bytes


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        if NAME not in path:
            return self._answer(404, b"")
        hub.requests.append((path, self.headers["Authorization"]))
        if (status := hub.before_answer(path)) == DROP:
            return None
        if status:
            body = b"Ask the owner." if status == 403 else b""
            return self._answer(status, body, hub.failure_headers)
        _, kind, revision, file = (*path.partition(NAME)[2].split("/", 3), "", "", "")[:4]
        commit = revision if revision in hub.commits else list(hub.commits)[-1]
        files = hub.commits[commit]
        if kind == "resolve":
            if file not in files:
                return self._answer(
                    404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
                )
            return self._answer(
                200, files[file], {"X-Repo-Commit": commit, "ETag": _oid(files[file])}
            )
        tree = [
            {"type": "file", "path": p, "size": len(c), "oid": _oid(c)} for p, c in files.items()
        ]
        info = {"id": NAME, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        return self._answer(200, json.dumps(tree if kind == "tree" else info).encode())

    do_HEAD = do_GET

    def _answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(content).hexdigest()
