"""How a job's views and training time are shared among its rounds, and when it stops."""

import math

from viewsmith.exchange.camera import Camera
from viewsmith.exchange.refinement import Goal, Round

K = dict(first=0.2, growth=0.4, power=2.0)
_FEWEST_FIRST, _MOST_FIRST, _FEWEST_ADDED = 4, 12, 2
_LEAST_SECONDS = 1.0
_ALLOWANCE_DB = 0.0


class Pacing:
    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._left = float(goal.steps or goal.seconds)

    def views_to_add(self, views: int) -> int:
        most = self._goal.max_views
        first = min(max(round(K["first"] * most), _FEWEST_FIRST), _MOST_FIRST if K["first"] < 0.3 else most)
        wanted = max(math.ceil(K["growth"] * views), _FEWEST_ADDED) if views else first
        left = max(0, most - views)
        return left if views and left < 1.5 * wanted else min(wanted, left)  # No round for a mere remainder.

    def stop_after(self, latest: Round, *, ran_out: bool) -> str | None:
        if latest.psnr is not None and latest.psnr + _ALLOWANCE_DB >= self._goal.target:
            return "target"
        return "budget" if ran_out or latest.views >= self._goal.max_views else None

    def spend(self, views: int, is_last: bool) -> tuple[float | None, int | None]:
        """The seconds or the steps of a round on `views`. Late rounds get most, and the last one all that is left."""
        counts = [views]
        while not is_last and (added := self.views_to_add(counts[-1])):
            counts.append(counts[-1] + added)
        share = self._left * views ** K["power"] / sum(count ** K["power"] for count in counts)
        spent = max(1, round(share)) if self._goal.steps else max(share, _LEAST_SECONDS)
        self._left -= spent
        return (None, int(spent)) if self._goal.steps else (spent, None)


def spread_out(candidates: list[Camera], count: int) -> list[Camera]:
    """Rigs list their views along a path or a spiral, so every so many are evenly spread, or nearly."""
    return [candidates[round(index * (len(candidates) - 1) / max(count - 1, 1))] for index in range(count)]
