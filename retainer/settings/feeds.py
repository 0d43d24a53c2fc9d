"""`[feeds.NAME]`: an operator's own feeds, and which fields count as using the line."""

import keyword
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import Field as Setting

from retainer.schemas.events import CUMULATIVE, FROM_FILE, RECORD_ID, RECORD_KEY
from retainer.schemas.feeds import MAX_FEEDS, MAX_FIELDS, SHIPPED_FEEDS, Feed, FeedKind, Field
from retainer.schemas.section import Section
from retainer.schemas.values import plain_name
from retainer.settings.dialect import FileDialect
from retainer.settings.servers import FIXED_TOPICS

Name = Annotated[str, Setting(pattern=r"^[a-z][a-z0-9_]{0,39}$")]

# Feeds share their names with topics, model inputs, counters and the keys of [files].
_TAKEN = {*FIXED_TOPICS, *FileDialect.model_fields}
_TAKEN |= {"any", "handset", "catalogue", "contacts", "consent", "messages", "refused"}
_TAKEN |= {"dead_letters", "records", "ignored"}
_TAKEN_FIELDS: tuple[str, ...] = ("subscriber_id", "date", "correction", FROM_FILE, "direction")
_TAKEN_FIELDS += (RECORD_ID, RECORD_KEY, CUMULATIVE)


class FeedSettings(Section):
    fields: list[Name] | None = Setting(None, min_length=1, max_length=MAX_FIELDS)
    kind: FeedKind | None = None
    use: list[str] | None = None
    labels: dict[str, Annotated[str, Setting(min_length=1, max_length=60)]] = {}


def declared_feeds(sections: Mapping[str, FeedSettings]) -> tuple[Feed, ...]:
    """The shipped feeds, then the operator's own. Raises ValueError for a bad declaration."""
    feeds = {feed.name: feed for feed in SHIPPED_FEEDS}
    for name, section in sections.items():
        feed = _shipped(feeds[name], section) if name in feeds else _own(name, section)
        for setting in ("use", "labels"):
            if unknown := set(getattr(section, setting) or ()) - set(feed.field_names):
                raise ValueError(
                    f"feeds.{name}.{setting}: '{min(unknown)}' is none of "
                    f"{', '.join(feed.field_names)}"
                )
        if section.use and feed.is_level:
            raise ValueError(f"feeds.{name}.use: a level stays up while a line is not used")
        titled = (f._replace(title=section.labels.get(f.name, f.title)) for f in feed.fields)
        use = feed.use if section.use is None else tuple(dict.fromkeys(section.use))
        feeds[name] = replace(feed, fields=tuple(titled), use=use)
    if len(feeds) > MAX_FEEDS:
        raise ValueError(f"feeds: there are {len(feeds)}, and the limit is {MAX_FEEDS}")
    owners: dict[int, str] = {}
    for feed in feeds.values():
        if (other := owners.setdefault(feed.key, feed.name)) != feed.name:
            raise ValueError(f"feeds.{feed.name}: it would be stored as '{other}' is; rename it")
    return tuple(feeds.values())


def _shipped(feed: Feed, section: FeedSettings) -> Feed:
    same_fields = section.fields is None or tuple(section.fields) == feed.field_names
    if not same_fields or section.kind not in (None, feed.kind):
        raise ValueError(
            f"feeds.{feed.name}: it is built in, with {', '.join(feed.field_names)}. "
            "Give a feed with other fields another name"
        )
    return feed


def _own(name: str, section: FeedSettings) -> Feed:
    if name in _TAKEN:
        raise ValueError(f"feeds.{name}: Retainer uses that name for something else")
    if not section.fields:
        raise ValueError(f'feeds.{name} needs its fields, as in fields = ["visits", "amount"]')
    seen = set(map(plain_name, _TAKEN_FIELDS))
    for one in section.fields:
        if plain_name(one) in seen or keyword.iskeyword(one):
            raise ValueError(f"feeds.{name}.fields: the name '{one}' is taken")
        seen.add(plain_name(one))
    kind = section.kind or "totals"
    use = () if kind == "level" else tuple(section.fields)
    return Feed(name, name.replace("_", " "), tuple(map(Field.named, section.fields)), use, kind)
