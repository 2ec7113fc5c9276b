"""A place in S3, or in a store that speaks its protocol."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from truestack.fleet.places.place import Entry, PlaceError, checked, checked_prefix

_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_PAGE = 1000
_DOWNLOADS_AT_ONCE = 16
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_STATUS = re.compile(r"status code: (\d{3}[ A-Za-z]*)")
_CODE = re.compile(r"<Code>(\w+)</Code>")


class Bucket:
    folder = None

    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        """The library reads the usual AWS_* variables itself."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        if not _BUCKET.fullmatch(bucket):
            raise PlaceError("that is not the name of a bucket; give s3://BUCKET/PREFIX")
        self._prefix = checked_prefix(prefix)
        self.location = f"s3://{bucket}/{self._prefix}".removesuffix("/")
        _check_credentials(environ)
        endpoints = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        endpoint = next(filter(None, map(environ.get, endpoints)), "")
        if endpoint and not re.match(r"https?://[^\s/]+(/\S*)?$", endpoint):
            raise PlaceError("AWS_ENDPOINT_URL must be a URL that starts with https:// or http://")
        with self._failing_to("open"):
            self._store = S3Store(
                bucket,
                client_options={"allow_http": endpoint.startswith("http://")},
                # Enough for a dropped connection. A watcher's spool sees to outages.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )

    def put(self, key: str, data: bytes) -> None:
        with self._failing_to("write"):
            self._store.put(self._path(key), data, use_multipart=False)

    def put_file(self, key: str, path: Path) -> None:
        with self._failing_to("write"):
            self._store.put(self._path(key), path)

    def get(self, key: str) -> bytes:
        with self._failing_to("read"), suppress(FileNotFoundError):
            return bytes(self._store.get(self._path(key)).bytes())
        raise FileNotFoundError(f"{self.location}/{key}")

    def stat(self, key: str) -> Entry | None:
        with self._failing_to("read"), suppress(FileNotFoundError):
            found = self._store.head(self._path(key))
            return Entry(key, found["size"], found["last_modified"].timestamp())
        return None

    def folders(self, prefix: str = "") -> list[str]:
        with self._failing_to("list"):
            found = self._store.list_with_delimiter(self._prefix + checked_prefix(prefix))
        return sorted(path.rpartition("/")[2] for path in found["common_prefixes"])

    def delete(self, keys: Iterable[str]) -> None:
        paths = map(self._path, keys)
        with self._failing_to("remove from"):
            while page := [*islice(paths, _PAGE)]:
                self._store.delete(page)

    @contextmanager
    def as_files(self, keys: Sequence[str]) -> Iterator[list[Path | None]]:
        with tempfile.TemporaryDirectory(prefix="truestack-download-") as folder:
            paths = [Path(folder, checked(key)) for key in keys]
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                files = [*pool.map(self._download, keys, paths)]
            yield files

    def list(self, prefix: str = "") -> Iterator[Entry]:
        with self._failing_to("list"):
            for page in self._store.list(self._prefix + checked_prefix(prefix), chunk_size=_PAGE):
                for found in page:
                    key = found["path"].removeprefix(self._prefix)
                    yield Entry(key, found["size"], found["last_modified"].timestamp())

    def _download(self, key: str, path: Path) -> Path | None:
        with self._failing_to("download from"), suppress(FileNotFoundError):
            found = self._store.get(self._path(key))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as out:
                out.writelines(found.stream(min_chunk_size=1 << 20))
            return path
        return None

    def _path(self, key: str) -> str:
        return self._prefix + checked(key)

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise PlaceError(f"cannot {verb} {self.location}: {_cause(error)}") from None


def _check_credentials(environ: Mapping[str, str]) -> None:
    """Without any, the library would ask the machine's metadata service, and wait for it."""
    if not (
        any(map(environ.get, _CREDENTIALS))
        or environ.get("AWS_SKIP_SIGNATURE", "").lower() == "true"
        or environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    ):
        raise PlaceError(
            "s3:// needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_EC2_METADATA_DISABLED=false to use the instance's role"
        )


def _cause(error: Exception) -> str:
    """A store's answer can quote the request's key and token, so only its codes are told."""
    text = str(error)
    if status := _STATUS.search(text):
        code = _CODE.search(text)
        return f"the store answered {status[1].strip()}" + (f" ({code[1]})" if code else "")
    for sign, cause in ("TimedOut", "timed out"), ("ConnectionRefused", "was refused"):
        if sign in text:
            return f"the connection {cause}"
    return re.sub(r"//[^/\s]*@", "//", text.partition("\n")[0])
