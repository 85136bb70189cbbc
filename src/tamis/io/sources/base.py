"""The base class of all sources."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from tamis.diagnostics import Diagnostic
from tamis.errors import InputError
from tamis.io.batch import RecordBatch
from tamis.io.context import ReadContext
from tamis.io.inference.hints import TypeHints
from tamis.io.inference.inferrer import TypeInferrer
from tamis.io.options import ReadOptions
from tamis.io.raw_batch import RawBatch
from tamis.validation import check_count

# Each of these modules has its own error class, and most of them are not imported.
_DECODER_MODULES = ("zlib", "_lzma", "zipfile", "_csv")


class Source(ABC):
    """Rows that are read in batches. A new kind of input implements `read_raw_batches`.

    Attributes
    ----------
    name : str
        What messages call the source.
    paths : list of Path
        The files that it reads.
    descriptors : list of int
        The open files that it reads, such as standard input.
    is_rereadable : bool
        Whether `read_batches` can be called more than once.
    is_versioned : bool
        Whether it is one table whose new versions replace the old, as a Delta table's do.
    progress : float or None
        The fraction that has been read, if it is known.
    diagnostics : list of Diagnostic
        Complete when the batches end. In a live source it grows, and the caller may clear it.
    unterminated_row : RecordBatch or None
        The last record, if `may_grow` withheld it and it can be parsed. Set when the batches end.
    """

    is_rereadable = True
    is_versioned = False

    def __init__(self, name: str, options: ReadOptions | None = None, live: bool = False) -> None:
        self.name = name
        self.options = options or ReadOptions()
        self.is_live = live
        self.paths: list[Path] = []
        self.descriptors: list[int] = []
        self.progress: float | None = None
        self.diagnostics: list[Diagnostic] = []
        self.unterminated_row: RecordBatch | None = None
        self._inferrer = TypeInferrer()
        self._assigned_hints: TypeHints | None = None
        self._inferred_hints: TypeHints | None = None
        self._may_grow = False

    @abstractmethod
    def read_raw_batches(self, context: ReadContext) -> Iterator[RawBatch]:
        """Yield the rows from the start, before type inference."""

    @property
    def size_bytes(self) -> int:
        """The size of the files to read, or 0 if there are none."""
        return 0

    @property
    def identity(self) -> str:
        """What identifies the first file between runs, or "" if there is none."""
        return ""

    @property
    def type_hints(self) -> TypeHints | None:
        """What has been inferred so far. Assigned hints apply unless the rows contradict them."""
        return self._inferred_hints or self._assigned_hints

    @type_hints.setter
    def type_hints(self, hints: TypeHints | None) -> None:
        self._assigned_hints, self._inferred_hints = hints, None
        self._inferrer = TypeInferrer()

    def get_stamp(self) -> tuple[int, int] | None:
        """Return a pair that changes whenever the rows of the first file do, or None if unknown."""
        return None

    def read_batches(
        self, start_row: int = 0, keep_footer: bool = False, may_grow: bool = False
    ) -> Iterator[RecordBatch]:
        """Yield the rows from `start_row` on.

        With `keep_footer`, a total at the end is a row, as it is while a file is followed.
        With `may_grow`, a last record of text that has no line terminator is not yielded.
        """
        self._may_grow, self.unterminated_row = may_grow, None
        with closing(self._read_all_batches(keep_footer)) as batches:
            for batch in batches:
                if start_row < len(batch):
                    yield batch.slice(start_row)
                start_row = max(0, start_row - len(batch))

    def split(self, target_bytes: int) -> list["Source"]:
        """Return picklable sources that, in order, give the same rows with the same types."""
        check_count("target_bytes", target_bytes)
        return self.split_by_file()

    def split_by_file(self) -> list["Source"]:
        """Return one source for each of `paths`, or this source if it has none."""
        self._check_splittable()
        return [self]

    def select_files(self, files: list["Source"]) -> "Source":
        """Return one source for `files`, which `split_by_file` returned."""
        return self

    def _read_all_batches(self, keep_footer: bool) -> Generator[RecordBatch, None, None]:
        context = ReadContext(self.options, self.is_live, self._report, keep_footer)
        context.may_grow = self._may_grow
        with closing(self._convert_batches(deepcopy(self._inferrer), context)) as batches:
            for progress, batch in batches:
                self.progress = progress
                if self.is_live:
                    context.flush_events()
                yield batch
        self.progress = 1.0
        context.flush_events()

    def _convert_batches(
        self, inferrer: TypeInferrer, context: ReadContext
    ) -> Generator[tuple[float | None, RecordBatch], None, None]:
        context.is_live, context.type_hints = self.is_live, self._assigned_hints
        unterminated: list[RawBatch] = []
        with translate_read_errors(self.name):
            with closing(self._read_complete(context, unterminated)) as batches:
                for progress, batch in inferrer.convert_batches(batches, context):
                    self._inferred_hints = inferrer.create_hints()
                    yield progress, batch
            if unterminated:
                rows = deepcopy(inferrer).convert_batches(
                    iter(unterminated), context.copy_silenced()
                )
                with suppress(InputError):
                    self.unterminated_row = RecordBatch.concat([batch for _, batch in rows])

    def _read_complete(
        self, context: ReadContext, unterminated: list[RawBatch]
    ) -> Generator[RawBatch, None, None]:
        """Yield the nonempty batches, except those that are appended to `unterminated`."""
        for batch in self.read_raw_batches(context):
            if len(batch.cells) and batch.is_unterminated:
                unterminated.append(batch)
            elif len(batch.cells):
                yield batch

    def _check_splittable(self) -> None:
        if not self.is_rereadable:
            raise InputError(f"{self.name}: a stream cannot be split; name files instead")

    def _report(self, diagnostic: Diagnostic) -> None:
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)


def locate_batches(
    batches: Iterator[RawBatch], context: ReadContext, first_row: int = 0
) -> Iterator[RawBatch]:
    """Set the position of each of `batches`, which are those of one file or frame."""
    for batch in batches:
        yield replace(
            batch,
            progress=batch.progress and min(batch.progress, 1),
            file_name=context.file_name,
            byte_offset=context.byte_offset,
            first_row=first_row,
        )
        first_row += len(batch.cells)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Turn a failure to read into a one-line `InputError` that starts with `name`."""
    try:
        yield
    except InputError as error:
        if error.__cause__ is not None:  # It already has a prefix.
            raise
        raise InputError(f"{name}: {error}") from error
    except Exception as error:
        is_read_error = isinstance(error, OSError | EOFError | ValueError | pa.ArrowException)
        if not (is_read_error or type(error).__module__ in _DECODER_MODULES):
            raise
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:100]
        raise InputError(
            f"{name}: cannot be read ({cause}); check that it is whole and readable"
        ) from error
