"""Cut line-based text into pieces that end where a record does."""

from collections.abc import Callable, Iterator

from dataprep.errors import DataprepError
from dataprep.options import ReadOptions
from dataprep.sources.parts import ParsedPart, Part, chunk_bytes, too_large
from dataprep.sources.streams import FileRange, TextStream, after_last_line, guess_lines

# A worker's memory goes by rows too, so a chunk of very short ones is made smaller.
_MOST_LINES, _FEWER_LINES = 100_000, 30_000


def cut_at_records(
    text: TextStream,
    options: ReadOptions,
    last_record_end: Callable[[bytes], int],
    make_part: Callable[[bytes | FileRange, int], Part],
    has_stray_quote: Callable[[bytes], bool] = lambda block: False,
) -> Iterator[Part]:
    """Yield `make_part(data, first line)` for each piece of about a chunk's size.

    `last_record_end` gives the end of the last whole record in a block, or 0 if there is none.
    `has_stray_quote` says whether a record over --max-row-mib is one line with a stray quote.
    """
    size, limit = chunk_bytes(options), options.max_row_bytes
    while block := text.peek(size):
        line, edge = text.line, 0
        if (lines := guess_lines(block)) > _MOST_LINES:
            edge = last_record_end(block[: len(block) * _FEWER_LINES // lines])
        if edge := edge or (len(block) if text.ends_within(size) else last_record_end(block)):
            yield make_part(text.take(edge), line)
            size = chunk_bytes(options)
        elif size <= limit + 2:
            size = min(size * 2, limit + 3)
        elif not after_last_line(block):
            yield ParsedPart([line], [line], [too_large(block, limit)])
            text.skip_line()
        elif has_stray_quote(block):
            first_line = block.replace(b"\r", b"\n").index(b"\n")
            yield make_part(block[:first_line], line)
            text.skip_line()
        else:
            raise DataprepError(
                f"line {line}: a quoted cell runs on for more than "
                f"{limit / 2**20:g} MiB. Close its quote, or raise --max-row-mib."
            )
