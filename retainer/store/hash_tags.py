"""The hash tags that place a cluster's buckets on its slots. They are part of the stored format."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from retainer.schemas.errors import RetainerError

# Tag n falls on slot 512 n + 256, so nodes with equal ranges differ by one bucket at most.
EVEN_TAGS = (
    "blkf", "bmyg", "adwe", "aeed", "bhgk", "biuj", "ahrp", "aaii",
    "blzd", "bmhe", "adfg", "aetf", "bhvi", "bamp", "ahcr", "aaxk",
    "afqc", "agcb", "bfdx", "bgvy", "ajtv", "acoo", "bbhu", "bczt",
    "aniy", "avpp", "bfuz", "bonc", "abll", "akwu", "bbyw", "bckv",
)  # fmt: skip

# Enough to spread over a few dozen nodes; each costs a call per batch.
CLUSTER_BUCKETS = len(EVEN_TAGS)

# Those of older stores. They fall unevenly: 13, 11 and 8 on three nodes.
NUMBERED_TAGS = tuple(map(str, range(CLUSTER_BUCKETS)))

Exists = Callable[[str], Awaitable[bool]]


class HashTags:
    """Keys are named before Redis has been asked for its tags, and then hold a placeholder."""

    def __init__(self, prefix: str, cluster: bool) -> None:
        self._prefix, self._cluster = prefix, cluster
        self._tags: Sequence[str] | None = None if cluster else NUMBERED_TAGS
        self._placeholder = f"{prefix}:{{?"
        self._placeholder_bytes = self._placeholder.encode()
        self._finding = asyncio.Lock()
        self._failure: RetainerError | None = None

    def key(self, bucket: int, name: str) -> str:
        return self._key(self._tags[bucket] if self._tags else f"?{bucket}", name)

    def forget(self) -> None:
        """For an empty store, which a restore or a backfill may fill under either tags."""
        if self._cluster:
            self._tags = None

    async def fill_in(self, values: Sequence[Any], exists: Exists) -> list[Any]:
        """The same values, with its tag in each key that has a placeholder."""
        return self._filled(values, self._tags or await self._find_once(exists))

    def _key(self, tag: str, name: str) -> str:
        return f"{self._prefix}:{{{tag}}}:{name}"

    def _filled(self, values: Sequence[Any], tags: Sequence[str]) -> list[Any]:
        filled = []
        for value in values:
            if isinstance(value, bytes):
                if value.startswith(self._placeholder_bytes):
                    value = self._filled([value.decode()], tags)[0].encode()
            elif isinstance(value, list):
                value = self._filled(value, tags)
            elif isinstance(value, str) and value.startswith(self._placeholder):
                bucket, _, name = value.removeprefix(self._placeholder).partition("}:")
                value = self._key(tags[int(bucket)], name)
            filled.append(value)
        return filled

    async def _find_once(self, exists: Exists) -> Sequence[str]:
        """Calls that come together share one search, and its failure."""
        earlier_failure = self._failure
        async with self._finding:
            if self._failure and self._failure is not earlier_failure:
                raise self._failure
            try:
                self._tags = self._tags or await self._find(exists)
            except RetainerError as error:
                self._failure = error
                raise
            return self._tags

    async def _find(self, exists: Exists) -> Sequence[str]:
        """Nothing is chosen or written, so first starts that race cannot disagree."""

        async def in_use(tags: Sequence[str]) -> bool:
            return any(await asyncio.gather(*(exists(self._key(tag, "state")) for tag in tags)))

        if not await in_use(NUMBERED_TAGS):
            return EVEN_TAGS
        if await in_use(EVEN_TAGS):
            raise RetainerError(
                f"Redis holds two stores under the prefix {self._prefix}: an older release has "
                f"written the one with keys like {self._key('0', 'state')}, beside "
                f"{self._key(EVEN_TAGS[0], 'state')}. Delete the keys of the one not wanted."
            )
        return NUMBERED_TAGS
