"""Files at URLs, read through fsspec. No error from this module contains credentials."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tamis.errors import InputError
from tamis.io.extras import import_extra

_URL = re.compile(r"[a-z][a-z0-9+]+:(//|:)", re.IGNORECASE)
_HTTP_URL = re.compile(r"https?://", re.IGNORECASE)
# The second alternative matches a password that contains a slash, as AWS secrets do.
_USER_INFO = re.compile(r"(?<=://)(?:[^/?]*@|[^/@:\[]*:(?!\d+/)[^@]*@)")
_PROTOCOL_MODULES = {"http": "aiohttp", "https": "aiohttp", "s3": "s3fs", "s3a": "s3fs"}
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "Last-Modified", "mtime", "created")
_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 30, 300


class RemoteFile(io.RawIOBase):
    """The file at `url`. A read that ends before the size that the server declared raises.

    Without `random_access`, HTTP needs one request and no support for ranges.
    """

    def __init__(self, url: str, random_access: bool = False) -> None:
        self._url, self._position, self._is_random_access = url, 0, random_access
        self._file: Any = None
        with translate_remote_errors(url):
            filesystem, path = _open_filesystem(url)
            self.size: int | None = filesystem.info(path)["size"]
            block_size = None if random_access else 0
            self._file = filesystem.open(path, "rb", block_size=block_size, cache_type="none")

    def read(self, size: int = -1) -> bytes:
        with translate_remote_errors(self._url):
            data = self._file.read(size)
        self._position += len(data)
        is_short = len(data) < size if self._is_random_access else size and not data
        if is_short and self._position < (self.size or 0):
            raise InputError(
                f"the connection closed after {self._position:,} of {self.size:,} bytes; try again"
            )
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with translate_remote_errors(self._url):
            self._position = self._file.seek(offset, whence)
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


def is_url(path: str) -> bool:
    """Return whether `path` starts with a protocol."""
    return "://" in path and bool(_URL.match(path))


def redact_url(path: str) -> str:
    """Return `path` without user information and query string, if it is a URL."""
    if not is_url(path):
        return path
    # In other protocols than HTTP, a question mark is also a wildcard.
    return re.sub(
        r"[?#].*" if _HTTP_URL.match(path) else r"\?[^/]*=.*", "", _USER_INFO.sub("", path)
    )


def list_remote_files(url: str) -> tuple[str, dict[str, int]]:
    """Return the directory that `url` names or globs in, and the size of each matching file.

    The keys are relative to the directory. For a single file, the only key is empty.
    """
    with translate_remote_errors(url):
        filesystem, path = _open_filesystem(url)
        is_http = bool(_HTTP_URL.match(url))
        wildcard = None if is_http and "?" in url else re.search(r"[*?[](?![^/]*\][:/])", path)
        if wildcard:
            root = path[: path.rfind("/", 0, wildcard.start()) + 1]
            entries = filesystem.glob(path, detail=True)
            for name in [name for name, info in entries.items() if info["type"] == "directory"]:
                entries |= {} if "**" in path else filesystem.find(name, detail=True)
        else:
            info = filesystem.info(path)
            if not (info["type"] == "directory" or (is_http and url.endswith("/"))):
                return url, {"": info["size"] or 0}
            root = path.rstrip("/") + "/"
            entries = filesystem.find(path, detail=True)
    sizes = {
        name.removeprefix(root): info["size"] or 0
        for name, info in entries.items()
        if info["type"] != "directory" and name.startswith(root) and not name.endswith("/")
    }
    return url.rstrip("/").removesuffix(path.rstrip("/")) + root, sizes


def get_remote_stamp(url: str) -> tuple[int, int] | None:
    """Return the size of the file and a checksum of its ETag or modification time, if known."""
    with translate_remote_errors(url):
        filesystem, path = _open_filesystem(url)
        info = filesystem.info(path)
    versions = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
    return (info["size"] or 0, zlib.crc32(" ".join(versions).encode())) if versions else None


@contextmanager
def translate_remote_errors(url: str) -> Iterator[None]:
    """Turn any error into an `InputError`. The original is not chained, since it can hold `url`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The libraries of the protocols share no base class.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
        cause = cause or error
        if status := getattr(cause, "status", None):
            problem = f"HTTP status {status}"
        elif isinstance(cause, FileNotFoundError):
            problem = "no such file"
        elif redact_url(url) == url and (text := str(cause).partition("\n")[0]):
            problem = re.sub(r"\w+://\S+", lambda match: redact_url(match[0]), text)[:150]
        else:
            problem = type(cause).__name__
        raise InputError(
            f"cannot be read ({problem}); check the URL, the credentials and the connection"
        ) from None


def _open_filesystem(url: str) -> tuple[Any, str]:
    fsspec = import_extra("fsspec", "remote")
    module_name = _PROTOCOL_MODULES.get(url.partition(":")[0].lower())
    module = module_name and import_extra(module_name, "remote")
    options: dict[str, Any] = {"use_listings_cache": False}
    if module and _HTTP_URL.match(url):
        # aiohttp's default limits a whole download to five minutes, and requoting a signed query
        # string invalidates it.
        timeout = module.ClientTimeout(
            sock_connect=_CONNECT_TIMEOUT_SECONDS, sock_read=_READ_TIMEOUT_SECONDS
        )
        options |= {"client_kwargs": {"timeout": timeout}, "encoded": "?" in url}
    return fsspec.url_to_fs(url, **options)
