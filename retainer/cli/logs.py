"""Logging for the commands: JSON lines from services, and nothing from the rest."""

import errno
import io
import logging
import os
import sys
from typing import Any, TextIO

_REPEAT_AFTER_S = 30
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Repeats(logging.Filter):
    """While Kafka is away, aiokafka logs every retry, dozens of times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = (record.pathname, record.lineno)
        if record.created - self._logged_at.get(place, 0) < _REPEAT_AFTER_S:
            return False
        self._logged_at[place] = record.created
        return True


class _LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            return len(data)


def survive_full_disk() -> None:
    """Output that finds no room is dropped. Otherwise the line that logs it would raise."""

    def lossy(stream: TextIO) -> TextIO:
        file = io.BufferedWriter(_LossyFile(stream.fileno(), "w", closefd=False))
        return io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)

    sys.stdout, sys.stderr = lossy(sys.stdout), lossy(sys.stderr)


def quiet_libraries() -> None:
    """Clients log each failed connection, and our own message says it better."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # nothing else silences its banner
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # every failure of its reaches us too


def log_json() -> None:
    """One JSON object a line on standard error: ours from INFO up, libraries' from WARNING."""
    import structlog
    from structlog import processors

    survive_full_disk()
    common = [processors.add_log_level, processors.TimeStamper("iso"), processors.format_exc_info]
    structlog.configure(
        processors=[*common, processors.JSONRenderer()],  # type: ignore[list-item]
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=processors.JSONRenderer(),
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *common],  # type: ignore[list-item]
        )
    )
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
