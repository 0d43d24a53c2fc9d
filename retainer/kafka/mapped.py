"""Reads messages by a mapping, under the rules that files are read by."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from retainer.files.cleaner import TOO_EARLY, TOO_LATE, Cleaned, Cleaner
from retainer.files.fields import ID, Kind, check_layout, fields_of
from retainer.files.normalize import Problem
from retainer.files.objects import batch_of_objects
from retainer.kafka import picker
from retainer.kafka.fetched import Record
from retainer.kafka.formats import Payload
from retainer.kafka.rejections import RejectedError
from retainer.schemas.feeds import Feed
from retainer.schemas.ids import BadIdError, canonical_id
from retainer.schemas.outputs import DeadLetterKind
from retainer.settings.files import MessageMapping
from retainer.settings.root import Settings


@dataclass(slots=True)
class Message:
    record: Record
    sent_ms: int  # its timestamp, mended if that was not believable
    payload: Payload
    too_big: RejectedError | None = None  # then only an opt-out counts
    rejections: list[RejectedError] = field(default_factory=list)
    has_bad_date: bool = False  # likewise
    was_read: bool = False  # some mapping has not filtered it out


@dataclass
class Understood:
    """The messages that a mapping could use, a row each."""

    rows: pl.DataFrame
    messages: list[Message]
    picked: list[dict[str, Any]]

    def where(self, keep: list[bool]) -> "Understood":
        messages, picked = compress(self.messages, keep), compress(self.picked, keep)
        return Understood(self.rows.filter(keep), list(messages), list(picked))


class MappedReader:
    def __init__(self, kind: Kind, mapping: MessageMapping, settings: Settings) -> None:
        self.kind, self.mapping, self._settings = kind, mapping, settings
        self._fields = fields_of(kind, settings.attributes)
        check_layout(kind, mapping, self._fields, "messages")
        self._cleaner = Cleaner(mapping.topic, kind, mapping, settings, of_messages=True)
        taken = [str(path) for name in mapping.columns for path in mapping.columns_of(name)]
        filters = [name for name in (*mapping.keep, *mapping.drop) if name not in mapping.columns]
        self.mapped_paths = taken + filters
        self.paths = {
            name: str((mapping.columns_of(name) or [name])[0])
            for name in self._fields
            if name in mapping.columns or name not in taken
        }
        self.picker = picker.Picker(dict.fromkeys([*self.mapped_paths, *self.paths.values()]))
        # The cleaner wants these as columns, whether or not a message has them.
        flag = settings.alerts.opt_out_attribute
        needed = (ID, flag) if kind == "subscribers" else self.paths
        self._columns = dict.fromkeys([*self.mapped_paths, *map(self.paths.get, needed)])
        self._columns.pop(None, None)

    def understand(self, messages: Sequence[Message], now_ms: int) -> Understood | None:
        """Notes on each message what is wrong with it."""
        wanted = self.mapping.deletes == "erase"
        messages = [message for message in messages if wanted or not message.payload.is_delete]
        if self.kind != "subscribers":
            messages = [message for message in messages if not message.too_big]
        picked, odd = self._picked(messages)
        if not messages:
            return None
        batch = batch_of_objects(
            [self._columns | cells for cells in picked],  # type: ignore[misc]
            range(len(picked)),
            self.mapping.decimal or ".",
        )
        for line, reason, _ in batch.broken:
            messages[line].rejections.append(RejectedError("invalid", f"It {reason}"))
        if batch.lines.is_empty():
            return None
        cleaned = self._cleaner.clean(batch, now_ms)
        lines, usable = cleaned.batch.lines.to_list(), self._judge(cleaned, messages, picked, odd)
        kept = [line for line, is_usable in zip(lines, usable.tolist(), strict=True) if is_usable]
        return Understood(
            cleaned.rows.filter(usable), [messages[at] for at in kept], [picked[at] for at in kept]
        )

    def _picked(
        self, messages: Sequence[Message]
    ) -> tuple[list[dict[str, Any]], dict[int, list[tuple[str, str]]]]:
        """Also the values that were left out as unusable, by message."""
        everything, odd, id_path = [], {}, self.paths.get(ID, ID)
        for at, message in enumerate(messages):
            picked = self.picker.pick(message.payload.fields)
            bad = list(picker.unusable(picked))
            if type(given := picked.get(id_path)) in (float, bool):  # as text, it would pass
                try:
                    picked[id_path] = canonical_id(given if type(given) is float else "")
                except BadIdError as error:
                    bad.append((id_path, str(error)))
            if bad:
                odd[at] = bad
                picked |= {path: "" for path, _ in bad}
            everything.append(picked)
        return everything, odd

    def _judge(
        self,
        cleaned: Cleaned,
        messages: Sequence[Message],
        picked: list[dict[str, Any]],
        odd: dict[int, list[tuple[str, str]]],
    ) -> np.ndarray:
        lines, usable = cleaned.batch.lines.to_list(), cleaned.usable.to_numpy().copy()
        grave, is_people = list(cleaned.grave), self.kind == "subscribers"
        if isinstance(self.kind, Feed):
            no_totals = pl.all_horizontal(pl.col(self.kind.field_names).is_null())
            names = ", ".join(self.paths.get(name, name) for name in self.kind.field_names)
            grave.append(
                Problem("", f"It has none of {names}", cleaned.rows.select(no_totals).to_series())
            )
            usable &= ~grave[-1].rows.to_numpy()
        faults = defaultdict(list)
        for name, text, rows in (*grave, *cleaned.minor):
            advice = self._cleaner.advice(cleaned, name, text, rows)
            text += f". {advice}" if advice else ""
            for row in rows.arg_true():
                faults[row].append((name, text))
        keys = {self.paths.get(name): name for name in (ID, "date")}
        attributes = {path for name, path in self.paths.items() if name not in (ID, "date")}
        for row, line in enumerate(lines):
            message, own = messages[line], faults.get(row, [])
            message.was_read = True
            if line in odd:
                unread = [(keys.get(path, path), why) for path, why in odd[line]]
                own = unread + [fault for fault in own if fault[0] not in dict(unread)]
                usable[row] &= is_people
            message.has_bad_date |= is_people and any(name == "date" for name, _ in own)
            if is_people or message.payload.is_delete:  # then the id is all that it takes
                usable[row] = not any(name == ID for name, _ in own)
            if own and not (message.payload.is_delete and usable[row]):
                message.rejections.append(self._rejection(own, bool(usable[row])))
            elif (
                is_people and attributes.isdisjoint(picked[line]) and not message.payload.is_delete
            ):
                message.rejections.append(
                    RejectedError("no_known_field", "It has no declared attribute")
                )
        return usable

    def _rejection(self, faults: list[tuple[str, str]], is_used: bool) -> RejectedError:
        named = sorted(fault for fault in faults if fault[0]) or faults
        kind: DeadLetterKind = "bad_field" if is_used and "date" not in dict(faults) else "invalid"
        if named[0] in (("date", TOO_EARLY), ("date", TOO_LATE)):
            kind = "bad_date"
        elif (ID, "is not UTF-8") in named:
            kind = "malformed"
        said = (f"`{self.paths.get(name, name)}` {text}" if name else text for name, text in named)
        return RejectedError(kind, "; ".join(said))
