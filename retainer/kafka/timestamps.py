"""Records' timestamps come from producers' clocks, which may be fast or count in other units."""

_EARLIEST_MS = 946_684_800_000  # the year 2000. Unix time in seconds reads as 1970


def is_believable(timestamp_ms: int, now_ms: int) -> bool:
    return _EARLIEST_MS <= timestamp_ms <= now_ms


def believable_timestamps(timestamps_ms: list[int], now_ms: int) -> list[int]:
    """Of one partition's records, in order. A wrong one becomes the latest that it can have been.

    So it neither loses to what came before it, nor holds its value against what comes after.
    """
    if is_believable(min(timestamps_ms), now_ms) and is_believable(max(timestamps_ms), now_ms):
        return timestamps_ms
    mended, latest_ms = [], now_ms
    for at_ms in reversed(timestamps_ms):
        mended.append(at_ms if is_believable(at_ms, now_ms) else latest_ms)
        latest_ms = min(latest_ms, mended[-1]) - 1
    return mended[::-1]
