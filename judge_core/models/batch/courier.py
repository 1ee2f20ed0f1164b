"""Takes the outbox to the providers in batches, waits for them, and brings the results back."""

import asyncio
import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from openai.types import Batch

from judge_core.errors import RunStopped, UsageError
from judge_core.models.batch.api import is_queue_full, missing_line
from judge_core.models.batch.endpoint import BatchEndpoint
from judge_core.models.batch.mailbox import Mailbox
from judge_core.models.batch.receipts import Receipt, Receipts
from judge_core.models.protocol import Fault, Remedy

log = logging.getLogger(__name__)

MOST_REQUESTS, MOST_BYTES = 50_000, 200_000_000
FIRST_POLL, LONGEST_POLL = 0.5, 60.0
_FIRST_NEWS, _RAREST_NEWS = 60.0, 3600.0
_ENDED = ("completed", "expired", "cancelled", "failed")


class Courier:
    def __init__(
        self,
        endpoints: Mapping[str, BatchEndpoint],
        mailbox: Mailbox,
        receipts: Receipts,
        scratch: Path,
        allowance: Callable[[], float],
    ) -> None:
        """`endpoints` are by quota. `allowance` gives the dollars that batches may cost in all."""
        self._endpoints, self._mailbox, self._receipts = endpoints, mailbox, receipts
        self._scratch, self._allowance = scratch, allowance
        self.out: list[Receipt] = []
        self.back: list[Receipt] = []
        self.stop: Exception | None = None
        """Why nothing more may be sent. The batches that are out are still waited for."""
        self._spent, self._stamp = 0.0, 0
        self._part_sizes: dict[str, int] = {}
        """For the models whose queue has been found full, which then get one batch at a time."""

    @property
    def committed(self) -> float:
        return self._spent + sum(receipt.most for receipt in self.out)

    async def pick_up(self) -> None:
        """Take over the batches of earlier commands, and fetch those that have ended."""
        for receipt in self._receipts:
            self._stamp = max(self._stamp, receipt.stamp)
            with self._asking_about(receipt):
                receipt.batch_id = receipt.batch_id or await self._endpoint(receipt).api.find(receipt)
            if receipt.batch_id:
                self._receipts.save(receipt)
                self._expect(receipt)
            else:
                self._receipts.remove(receipt)
        if self.out:
            log.info("Picking up %s.", ", ".join(str(receipt.batch_id) for receipt in self.out))
            await self._poll()

    async def deliver(self) -> None:
        """Send the whole outbox, as far as the quotas and the cost cap allow, and wait until no batch is out."""
        start, news = time.monotonic(), _FIRST_NEWS
        await self._send_all()
        sent = start
        while self.out:
            await asyncio.sleep(min(max(FIRST_POLL, (time.monotonic() - sent) / 3), LONGEST_POLL))
            waiting, done = len(self.out), await self._poll()
            if len(self.out) < waiting and await self._send_all():
                sent = time.monotonic()
            elif self.out and (seconds := time.monotonic() - start) >= news:
                news += min(news, _RAREST_NEWS)
                total, waited = sum(receipt.requests for receipt in self.out), timedelta(seconds=round(seconds))
                log.info("After %s, the provider has done %s of %s requests.", waited, f"{done:,}", f"{total:,}")
        self._mailbox.empty_outbox()

    def record_unused(self) -> None:
        """Account for the results that no judge has asked for."""
        for receipt in self.back:
            for result in self._mailbox.results(receipt.stamp, unrecorded=True):
                self._endpoint(receipt).record_unused(result)

    async def _send_all(self) -> bool:
        """Says whether anything went."""
        before, unsent = len(self.out), self._mailbox.unsent()
        if self._spent:
            likely = sum(unsent.values()) * self._spent / sum(receipt.most for receipt in self.back)
            if unsent and likely > self._allowance() - self._spent:
                self._halt(RunStopped(f"The rest would cost about ${likely:.2g} more, and pass the cost cap."))
        for quota in unsent:
            while not self.stop and not self._must_wait(quota) and await self._send(quota):
                pass
        if unsent and not self.out:
            self._halt(RunStopped("The next request could pass the cost cap."))
        return len(self.out) > before

    def _must_wait(self, quota: str) -> bool:
        return quota in self._part_sizes and any(receipt.quota == quota for receipt in self.out)

    async def _send(self, quota: str) -> bool:
        """Offer the provider one batch. Says whether there was anything to offer."""
        endpoint, receipt = self._endpoints[quota], None
        stamp = self._stamp = max(self._stamp + 1, time.time_ns() // 1000)
        try:
            with tempfile.TemporaryFile(dir=self._scratch) as file:
                count, dollars = self._part_sizes.get(quota, MOST_REQUESTS), self._allowance() - self.committed
                count, most = self._mailbox.pack(quota, stamp, file, requests=count, size=MOST_BYTES, dollars=dollars)
                if not count:
                    return False
                upload = await endpoint.api.upload(file, f"nightjudge-{stamp}.jsonl")
            receipt = Receipt(stamp, quota, count, most, upload.id, upload.created_at)
            self._receipts.save_slips(receipt, self._mailbox.packed(stamp))
            await endpoint.api.create(receipt, self._receipts.save)
        except Fault as fault:
            if receipt and receipt.asked_at:
                raise RunStopped(f"Cannot tell whether {endpoint.spec.id} took a batch. {_told(fault)}") from None
            if receipt:
                await self._take_back(receipt)
            if receipt and is_queue_full(fault.message):
                self._shrink(receipt, fault.message)
            else:
                self._halt(self._refusal(endpoint, fault))
        else:
            self._expect(receipt)
            log.info("Sent %s to %s as %s.", _requests(count), endpoint.spec.id, receipt.batch_id)
        return True

    def _expect(self, receipt: Receipt) -> None:
        self.out.append(receipt)
        self._mailbox.expect(receipt.stamp, self._receipts.slips(receipt))

    async def _poll(self) -> int:
        """Fetch the batches that have ended. Gives the number of requests that the others have done."""
        done = 0
        for receipt in list(self.out):
            with self._asking_about(receipt):
                batch = await self._endpoint(receipt).api.status(str(receipt.batch_id))
                if batch.status in _ENDED:
                    await self._fetch(receipt, batch)
                elif batch.request_counts:
                    done += batch.request_counts.completed + batch.request_counts.failed
        return done

    async def _fetch(self, receipt: Receipt, batch: Batch) -> None:
        endpoint, stamp = self._endpoint(receipt), receipt.stamp
        about = f"The batch {batch.id} for {endpoint.spec.id}"
        if batch.status == "failed" and not (batch.output_file_id or batch.error_file_id):
            self.out.remove(receipt)
            await self._take_back(receipt)
            if is_queue_full(endpoint.api.failure(batch)):
                self._shrink(receipt, endpoint.api.failure(batch))
                return
        else:
            await endpoint.api.download(batch.id, partial(self._mailbox.receive, stamp))
            self._mailbox.receive_rest(stamp, missing_line(batch))
            self._spent += sum(endpoint.cost_of(result) for result in self._mailbox.results(stamp))
            self.out.remove(receipt)
            self.back.append(receipt)
            await endpoint.api.discard(receipt.file_id)
        if batch.status == "failed":
            self._halt(RunStopped(f"{about} failed. {endpoint.api.failure(batch).rstrip('.')}."))
        elif batch.status == "cancelled":
            self._halt(RunStopped(f"{about} was cancelled at the provider."))
        else:
            counts = batch.request_counts
            answered = f", with {counts.completed:,} of {_requests(receipt.requests)} answered" if counts else ""
            log.info("%s has %s%s.", about, batch.status, answered)
            if receipt.quota in self._part_sizes:  # the queue may have been full of other work
                self._part_sizes[receipt.quota] = min(MOST_REQUESTS, math.ceil(self._part_sizes[receipt.quota] * 1.1))

    async def _take_back(self, receipt: Receipt) -> None:
        self._receipts.remove(receipt)
        self._mailbox.unpack(receipt.stamp)
        await self._endpoint(receipt).api.discard(receipt.file_id)

    def _shrink(self, receipt: Receipt, told: str) -> None:
        model = self._endpoint(receipt).spec.id
        if receipt.quota not in self._part_sizes:
            log.info("The batch queue of %s is full, so the rest goes in smaller parts, one at a time.", model)
        elif receipt.requests == 1 and self._part_sizes[receipt.quota] == 1 and not self._must_wait(receipt.quota):
            self._halt(RunStopped(f"The batch queue of {model} has no room for even one request. {told.rstrip('.')}."))
        self._part_sizes[receipt.quota] = max(1, receipt.requests // 2)

    def _refusal(self, endpoint: BatchEndpoint, fault: Fault) -> Exception:
        spec = endpoint.spec
        advice = {
            "key_rejected": f"Check the key in {spec.api_key_env or 'api_key_env'}, and that its plan has batches.",
            "model_gone": f"Check that {spec.base_url} has a Batch API, or leave out --batch.",
            "rejected": f"Check that {spec.base_url} has a Batch API for this model, or leave out --batch.",
            "unreachable": f"Check that {spec.base_url} is right and running.",
        }
        message = f"Cannot send a batch to {spec.id}. {_told(fault)} {advice.get(fault.kind, '')}".strip()
        is_setup = fault.remedy is Remedy.ABORT or fault.kind in ("model_gone", "rejected")
        return UsageError(message) if is_setup and not (self.out or self.back) else RunStopped(message)

    def _halt(self, reason: Exception) -> None:
        if self.out and not self.stop:
            log.warning("%s The run will stop once the batches that are out have come back.", reason)
        self.stop = self.stop or reason

    def _endpoint(self, receipt: Receipt) -> BatchEndpoint:
        if receipt.quota not in self._endpoints:
            raise RunStopped(
                f"The run sent a batch to a model that the suite no longer has ({receipt.quota.partition(' ')[2]}). "
                f"Put the model back, or give the batch up by deleting {self._receipts.file(receipt)}."
            )
        return self._endpoints[receipt.quota]

    @contextmanager
    def _asking_about(self, receipt: Receipt) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            name, model = receipt.batch_id or f"made from {receipt.file_id}", self._endpoint(receipt).spec.id
            message = f"Cannot fetch the batch {name} for {model}. {_told(fault)}"
            if fault.remedy not in (Remedy.RETRY, Remedy.WAIT):
                message += " Check that the key is the one that sent it."
            file = self._receipts.file(receipt)
            raise RunStopped(f"{message} If it is gone for good, delete {file} to send its requests again.") from None


def _told(fault: Fault) -> str:
    return f"{fault.message.rstrip('.')}."


def _requests(count: int) -> str:
    return f"{count:,} request{'s' * (count != 1)}"
