"""What a run has handed to a Batch API, kept in its journal folder so that the next command picks it up.

batches/<stamp>.json     the receipt, written before the batch is created and again once it has an id
batches/<stamp>.jsonl    a slip for each of its requests
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import orjson

from judge_core.location import Location


@dataclass
class Receipt:
    stamp: int
    """When it was sent, in microseconds. It names the batch, and is the `called_at` of its rows in `calls`."""
    quota: str
    """Which model it went to."""
    requests: int
    most: float
    """The most that it can cost."""
    file_id: str
    uploaded_at: int
    """By the provider's clock."""
    asked_at: float = 0.0
    """When the provider was last asked to create it."""
    batch_id: str | None = None


class Receipts:
    def __init__(self, journal: Location) -> None:
        self._folder = journal / "batches"

    def __bool__(self) -> bool:
        return bool(self._folder.children(".json"))

    def __iter__(self) -> Iterator[Receipt]:
        return (Receipt(**orjson.loads(file.read())) for file in self._folder.children(".json"))

    def file(self, receipt: Receipt) -> Location:
        return self._folder / f"{receipt.stamp}.json"

    def save(self, receipt: Receipt) -> None:
        self.file(receipt).write(orjson.dumps(receipt))

    def save_slips(self, receipt: Receipt, slips: Iterable[bytes]) -> None:
        with self._slips(receipt).create() as file:
            for slip in slips:
                file.write(slip + b"\n")

    def slips(self, receipt: Receipt) -> Iterator[bytes]:
        with self._slips(receipt).open() as file:
            yield from file

    def remove(self, receipt: Receipt) -> None:
        self.file(receipt).remove()
        self._slips(receipt).remove()

    def clear(self) -> None:
        for receipt in self:
            self.remove(receipt)

    def _slips(self, receipt: Receipt) -> Location:
        return self._folder / f"{receipt.stamp}.jsonl"
