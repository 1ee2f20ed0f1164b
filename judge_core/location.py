"""A path on the local disk or in an object store, with writes that are all or nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import fsspec

from judge_core.errors import UsageError


@dataclass(frozen=True)
class Location:
    fs: Any
    """The fsspec filesystem."""
    path: str

    @classmethod
    def of(cls, where: str | os.PathLike[str]) -> Self:
        url = os.fspath(where)
        if "://" not in url:
            return cls(fsspec.filesystem("file"), Path(url).expanduser().resolve().as_posix())
        if not url.startswith("s3://"):
            raise UsageError(f"Cannot open {url}: give a local path or an s3:// address.")
        try:
            return cls(fsspec.filesystem("s3", use_listings_cache=False), url.removeprefix("s3://").rstrip("/"))
        except ImportError:
            raise UsageError(f"{url} needs the s3 extra: install nightjudge with [s3].") from None

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.fs, f"{self.path}/{name}")

    def __str__(self) -> str:
        """The address, as DuckDB and `Location.of` take it."""
        return self.path if self.is_local else f"s3://{self.path}"

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.fs, "local_file", False))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def children(self, suffix: str = "") -> list[Self]:
        """What this folder holds, by name; nothing if it is not there."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return [type(self)(self.fs, path) for path in sorted(paths) if path.endswith(suffix) and path != self.path]

    def read(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def open(self) -> IO[bytes]:
        file: IO[bytes] = self.fs.open(self.path, "rb")
        return file

    def write(self, data: bytes | memoryview, *, durable: bool = True) -> None:
        with self.create(durable=durable) as file:
            file.write(data)

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[IO[bytes]]:
        """A file that appears whole when the block ends, or not at all. `durable` also outlasts a power cut."""
        if not self.is_local:
            upload = self.fs.open(self.path, "wb")
            try:
                yield upload
            except BaseException:
                upload.discard()
                upload.closed = True  # or collecting it would finish the upload
                raise
            upload.close()
            return
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def move_to(self, target: Self) -> None:
        if self.is_local:
            Path(self.path).replace(target.path)
        else:
            self.fs.mv(self.path, target.path)

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        with suppress(FileNotFoundError):
            if self.is_local:
                self.fs.rm_file(self.path) if self.fs.isfile(self.path) else self.fs.rm(self.path, recursive=True)
            elif found := self.fs.find(self.path):
                self.fs.rm(found)
