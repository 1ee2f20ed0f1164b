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

# s3fs reads 50 MB ahead by default, which for Parquet is mostly waste. An upload has at most 10,000 parts.
_READ_AHEAD, _UPLOAD_PART = 4 << 20, 32 << 20


class Unreachable(UsageError, OSError):
    """An object store is down, or refuses the credentials."""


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
            fs = fsspec.filesystem("s3", use_listings_cache=False, default_block_size=_READ_AHEAD)
        except ImportError:
            raise UsageError(f"{url} needs the s3 extra: install nightjudge with [s3].") from None
        return cls(fs, url.removeprefix("s3://").rstrip("/"))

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
        with self._reaching():
            return bool(self.fs.exists(self.path))

    def children(self, suffix: str = "") -> list[Self]:
        """What this folder holds, by name; nothing if it is not there."""
        try:
            with self._reaching():
                paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return [type(self)(self.fs, path) for path in sorted(paths) if path.endswith(suffix) and path != self.path]

    def read(self) -> bytes:
        with self._reaching():
            return bytes(self.fs.cat_file(self.path))

    def open(self, *, read_ahead: bool = True) -> IO[bytes]:
        with self._reaching():
            file: IO[bytes] = self.fs.open(self.path, "rb", cache_type="readahead" if read_ahead else "none")
        return file

    def write(self, data: bytes, *, durable: bool = True) -> None:
        with self.create(durable=durable) as file:
            file.write(data)

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[IO[bytes]]:
        """A file that appears whole when the block ends, or not at all. `durable` also outlasts a power cut."""
        if not self.is_local:
            with self._reaching():
                upload = self.fs.open(self.path, "wb", block_size=_UPLOAD_PART)
                try:
                    yield upload
                except BaseException:
                    upload.closed = True  # or collecting it would finish the upload
                    upload.discard()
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
            with self._reaching():
                self.fs.mv(self.path, target.path)

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        with suppress(FileNotFoundError), self._reaching():
            if self.is_local:
                self.fs.rm_file(self.path) if self.fs.isfile(self.path) else self.fs.rm(self.path, recursive=True)
            elif found := self.fs.find(self.path):
                self.fs.rm(found)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """s3fs lets botocore's own errors through, and they are no OSError."""
        try:
            yield
        except Exception as error:
            is_network = isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aiohttp"))
            if self.is_local or not is_network or isinstance(error, FileNotFoundError | Unreachable):
                raise
            raise Unreachable(
                f"Cannot reach {self}: {str(error).rstrip('.')}. Check the AWS credentials, region and endpoint."
            ) from None
