"""Tells Redis's errors that waiting can cure from those that the user must."""

import re

from redis import exceptions

from retainer.schemas.errors import RetainerError, UnavailableError

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)

_DENIED = (exceptions.AuthenticationError, exceptions.NoPermissionError)
# These have no error code of their own. An unknown error is waited out, under its own words.
_PERMANENT = re.compile(
    r"unknown (redis |sub)?command|unsupported command|is not allowed|ACL failure"
    r"|user executing the script|error compiling script|DB index is out of range"
    r"|cluster support disabled|cluster mode is not enabled",
    re.IGNORECASE,
)


class SlotMigratingError(UnavailableError):
    """A bucket's keys are partly on one node and partly on another."""


def translate(error: BaseException, address: str, cluster: bool) -> RetainerError:
    if denial := _denial(error):
        return RetainerError(f"Redis at {address} refuses this user: {reason(denial)}")
    if not cluster and isinstance(error, exceptions.MovedError | exceptions.ClusterCrossSlotError):
        return RetainerError(f"{address} is a cluster. Set redis.cluster = true.")
    if is_permanent(error):
        return RetainerError(f"Redis at {address} refuses what Retainer needs: {reason(error)}")
    if type(error) is exceptions.ClusterError:  # redis-py has had enough of TRYAGAIN and ASK
        return slot_migrating(address)
    return UnavailableError(f"Redis at {address}: {reason(error)}")


def slot_migrating(address: str) -> SlotMigratingError:
    return SlotMigratingError(f"Redis at {address}: a slot is migrating between nodes.")


def is_permanent(error: BaseException) -> bool:
    return bool(_denial(error) or _PERMANENT.search(str(error)))


def reason(error: BaseException) -> str:
    return str(error) or type(error).__name__


def _denial(error: BaseException | None) -> BaseException | None:
    """A cluster client wraps what its first node said."""
    while error and not isinstance(error, _DENIED):
        error = error.__cause__
    return error
