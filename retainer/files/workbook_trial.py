"""A program that loads the workbook on its input, and prints the size of its largest sheet.

The library makes room for every cell between a sheet's corners, and ends the whole process if that
is refused. So it is tried here first, under a limit.
"""

import resource
import sys
from contextlib import suppress

import fastexcel


def largest_sheet(content: bytes, names: list[str]) -> tuple[int, int]:
    book = fastexcel.read_excel(content)
    sizes = [(0, 0)]
    for name in names or book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        sizes.append((sheet.total_height, sheet.width))
    return max(sizes, key=lambda size: size[0] * size[1])


if __name__ == "__main__":
    most_bytes, *sheets = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (int(most_bytes), int(most_bytes)))
    with suppress(fastexcel.FastExcelError):  # the caller meets it too, and explains it
        print(*largest_sheet(sys.stdin.buffer.read(), sheets))
