"""The Files and Batch APIs on top of the fake provider. Its objects are checked against the SDK's types."""

import itertools
import json
import random
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from openai.types import Batch, FileDeleted, FileObject

from tests.fake_provider import Received, Response, error, usual_reply

EXPIRE = Response(status=408)
"""As a line's answer: the batch expires before its turn."""
OMIT = Response(status=204)
"""As a line's answer: neither file mentions it."""


@dataclass
class FakeBatch:
    fields: dict
    requests: dict
    """By `custom_id`."""
    tokens: int
    billed: list = field(default_factory=list)

    @property
    def is_open(self):
        return self.fields["status"] in ("validating", "in_progress")

    @property
    def prompts(self):
        return [request.prompt for request in self.requests.values()]


class FakeBatches:
    """A batch is in progress when first asked about, and ends the next time unless `held`."""

    def __init__(self, provider):
        self.batches, self.files = [], {}
        self.answer = lambda request: None
        """Called with each line's request. Gives a Response, or None for the usual reply."""
        self.before = lambda request: None
        """Called with each HTTP request. Gives a Response instead of serving it, or None."""
        self.after = lambda request: None
        """The same, once it has been served."""
        self.held, self.queue_tokens, self.page = False, None, 100
        self._provider, self._ids, self._lock = provider, itertools.count(1), threading.RLock()
        provider.script = self._serve

    @property
    def billed(self):
        return [request for batch in self.batches for request in batch.billed]

    @property
    def direct(self):
        return [request for request in self._provider.requests if request.path.endswith("/chat/completions")]

    def end(self, batch, status="completed", first=None):
        """Answer a batch's requests, or only the first few, and write its files in no order."""
        outputs, errors = [], []
        for at, (custom_id, request) in enumerate(batch.requests.items()):
            response = (self.answer(request) or usual_reply(request)) if first is None or at < first else EXPIRE
            line = {"id": f"batch_req_{next(self._ids)}", "custom_id": custom_id, "response": None, "error": None}
            if response is EXPIRE:
                status = "expired" if status == "completed" else status
                errors.append(line | {"error": {"code": f"batch_{status}", "message": "It was not executed."}})
            elif response is not OMIT:
                line["response"] = {"status_code": response.status, "request_id": "req", "body": response.body}
                (outputs if response.status == 200 else errors).append(line)
                batch.billed += [request] * (response.status == 200)
        counts = {"total": len(batch.requests), "completed": len(outputs), "failed": len(errors)}
        files = {"output_file_id": self._results(outputs), "error_file_id": self._results(errors)}
        batch.fields |= {"status": status, "request_counts": counts, **files}

    def fail(self, batch, code, message):
        batch.fields |= {"status": "failed", "errors": {"object": "list", "data": [{"code": code, "message": message}]}}

    def _results(self, lines):
        if not lines:
            return None
        random.Random(len(lines)).shuffle(lines)
        file_id = f"file-{next(self._ids)}"
        self.files[file_id] = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        return file_id

    def _serve(self, request):
        if response := self.before(request):
            return response
        with self._lock:
            response = self._route(request)
        return self.after(request) or response

    def _route(self, request):
        address = urlsplit(request.path)
        match request.method, *address.path.split("/")[2:]:
            case "POST", "files":
                return self._upload(request)
            case "GET", "files", file_id, "content" if file_id in self.files:
                return Response(self.files[file_id], headers={"content-type": "application/octet-stream"})
            case "DELETE", "files", file_id if self.files.pop(file_id, None):
                return _typed(FileDeleted, {"id": file_id, "object": "file", "deleted": True})
            case "POST", "batches":
                return self._create(request.body)
            case "GET", "batches":
                return self._list(parse_qs(address.query).get("after", [None])[0])
            case "GET", "batches", batch_id if found := [it for it in self.batches if it.fields["id"] == batch_id]:
                return self._retrieve(found[0])
            case "POST", "chat", "completions":
                return self.answer(request)
        return error(404, "No such object.")

    def _upload(self, request):
        boundary = b"--" + request.headers["content-type"].partition("boundary=")[2].encode()
        parts = [part.partition(b"\r\n\r\n") for part in request.raw.split(boundary)[1:-1]]
        form = {head.split(b'"')[1].decode(): content.removesuffix(b"\r\n") for head, _, content in parts}
        if form["purpose"] != b"batch" or len(form["file"]) > 200_000_000:
            return error(400, "Not a batch file.")
        file_id = f"file-{next(self._ids)}"
        self.files[file_id] = form["file"].decode()
        about = {"bytes": len(form["file"]), "filename": "input.jsonl", "purpose": "batch", "status": "processed"}
        return _typed(FileObject, {"id": file_id, "object": "file", "created_at": int(time.time()), **about})

    def _create(self, asked):
        text = self.files[asked["input_file_id"]]
        lines = [json.loads(line) for line in text.split("\n") if line]
        requests = {
            it["custom_id"]: Received(it["method"], it["url"], {}, json.dumps(it["body"]).encode()) for it in lines
        }
        fields = {"id": f"batch_{next(self._ids)}", "object": "batch", "created_at": int(time.time())}
        batch = FakeBatch(asked | fields | {"status": "validating"}, requests, len(text) // 4)
        created, queued = _typed(Batch, batch.fields), sum(it.tokens for it in self.batches if it.is_open)
        kinds = {(it.method, it.path, it.model) for it in requests.values()}
        if len(requests) < len(lines):
            self.fail(batch, "duplicate_custom_id", "Each custom_id must be unique.")
        elif len(kinds) != 1 or kinds.pop()[:2] != ("POST", asked["endpoint"]) or len(lines) > 50_000:
            self.fail(batch, "invalid_request", "A batch has one endpoint, one model and up to 50,000 requests.")
        elif self.queue_tokens and queued + batch.tokens > self.queue_tokens:
            self.fail(batch, "token_limit_exceeded", f"Enqueued token limit reached. Limit: {self.queue_tokens:,}.")
        self.batches.append(batch)
        return created

    def _retrieve(self, batch):
        if batch.fields["status"] == "validating":
            counts = {"total": len(batch.requests), "completed": 0, "failed": 0}
            batch.fields |= {"status": "in_progress", "request_counts": counts}
        elif batch.is_open and not self.held:
            self.end(batch)
        return _typed(Batch, batch.fields)

    def _list(self, after):
        newest_first = [batch.fields for batch in reversed(self.batches)]
        rest = newest_first[[None, *(it["id"] for it in newest_first)].index(after) :]
        return Response({"object": "list", "data": rest[: self.page], "has_more": len(rest) > self.page})


def _typed(kind, fields):
    kind.model_validate(fields, strict=False)
    return Response(dict(fields))
