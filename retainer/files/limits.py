"""How much a file may ask for. Past a limit, reading stops with a message that states it."""

MAX_LINE_CHARS = 2**20
MAX_COLUMNS = 10_000
MAX_TABLE_CELLS = 500_000_000
BATCH_CELLS = 20_000_000  # read at a time
BATCH_BYTES = 256 * 2**20  # of text, likewise

_PACKING = 250  # call logs pack 5 to 20 times
_ANY_BYTES = 16 * 2**20  # up to this much, however well it is packed


class TooMuchError(ValueError):
    """Its message goes after the file's name."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooMuchError(f"it has over {MAX_COLUMNS:,} columns.")


def check_packing(unpacked: int, packed: int) -> None:
    if unpacked > max(_ANY_BYTES, _PACKING * packed):
        raise TooMuchError(
            f"it unpacks to over {_PACKING} times its size. If that is right, save it uncompressed."
        )
