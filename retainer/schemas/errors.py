"""The errors that users are meant to read."""


class RetainerError(Exception):
    """A problem that the user can fix. The command line prints its message and no traceback."""

    exit_status = 1


class NeedsBackfillError(RetainerError):
    """Profiles or events are gone. Starting the worker again will not help before a backfill."""

    exit_status = 3


class UnavailableError(RetainerError):
    """A server did not answer, or cannot help yet. A worker waits and tries again."""


def not_configured(server: str, setting: str) -> RetainerError:
    return RetainerError(
        f"No {server} is named. Run `retainer up` here, or set {setting} in retainer.toml."
    )
