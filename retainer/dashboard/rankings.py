"""Bands and rankings from one pass over the scores, shared by all requests for a moment."""

import time

from retainer.insights.scoreboard import Ranked, Scoreboard
from retainer.schemas.contract import MODELS, ModelName

# A pass is reused for longer the more it costs: two seconds with a million subscribers.
_REUSED_S_PER_SUBSCRIBER = 2e-6


class Rankings:
    def __init__(self, board: Scoreboard, is_whole: bool) -> None:
        """`is_whole` is false while the board is still catching up on its topic."""
        self._board, self._counted_under = board, (board.removals, is_whole)
        self._reused_until = time.monotonic() + len(board) * _REUSED_S_PER_SUBSCRIBER
        self._rankings: dict[ModelName, list[Ranked]] = {}
        self.revision = board.revision
        self.bands = {model: board.band_counts(model) for model in MODELS}

    def is_current(self, is_whole: bool) -> bool:
        if self._counted_under != (self._board.removals, is_whole):  # the erased must go at once
            return False
        return self.revision == self._board.revision or time.monotonic() < self._reused_until

    def riskiest(self, model: ModelName, count: int) -> list[Ranked]:
        ranking = self._rankings.get(model, [])
        if len(ranking) < min(count, sum(self.bands[model].values())):
            ranking = self._rankings[model] = self._board.riskiest(model, count)
        return ranking[:count]
