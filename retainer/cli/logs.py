"""Logging for the commands: JSON lines from services, and nothing from the rest."""

import logging
import os
import sys


def quiet_libraries() -> None:
    """Clients log each failed connection, and our own message says it better."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def log_json() -> None:
    """One JSON object a line on standard error: ours from INFO up, libraries' from WARNING."""
    import structlog
    from structlog import processors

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
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
