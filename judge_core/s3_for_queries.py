"""S3 as one DuckDB connection sees it."""

from typing import Any

from s3fs import S3FileSystem


class S3ForQueries(S3FileSystem):  # type: ignore[misc]
    """DuckDB asks for each file's size and age many times a query. This answers from the query's own listing."""

    cachable = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._known: dict[str, dict[str, Any]] = {}

    async def _glob(self, path: str, **options: Any) -> Any:
        found = await super()._glob(path, **options | {"detail": True})
        self._known |= found
        return found if options.get("detail") else list(found)

    async def _info(self, path: str, *args: Any, **options: Any) -> dict[str, Any]:
        if (name := self._strip_protocol(path)) not in self._known:
            self._known[name] = await super()._info(path, *args, **options)
        return self._known[name]
