"""How a job's views and training are shared among its rounds, and when it stops."""

import math

from viewsmith.exchange.options.refinement import RefineSettings, Round

_GROWTH, _FEWEST_ADDED = 0.5, 2
_LEAST_SECONDS = 1.0
# New views are the worst covered, and are scored before they and the rest of the training have had their effect.
_ALLOWANCE_DB = 2.0


class Pacing:
    def __init__(self, goal: RefineSettings) -> None:
        self._goal = goal
        self._left = float(goal.steps or goal.seconds)

    def views_to_add(self, views: int) -> int:
        wanted, left = max(math.ceil(_GROWTH * views), _FEWEST_ADDED), max(0, self._goal.max_views - views)
        return left if left < 1.5 * wanted else wanted  # No round for a mere remainder.

    def stop_after(self, latest: Round, *, ran_out: bool) -> str | None:
        """What the job stops at, if `latest` is to be its last round."""
        is_spent = ran_out or latest.views >= self._goal.max_views
        allowance = 0 if is_spent else _ALLOWANCE_DB  # By the last round, little is left to gain.
        if latest.psnr is not None and latest.psnr + allowance >= self._goal.target:
            return "target"
        return "budget" if is_spent else None

    def spend(self, views: int, *, is_last: bool) -> tuple[float | None, int | None]:
        """The seconds or the steps of a round on `views`. Late rounds get most, and the last one all that is left."""
        counts = [views]
        while not is_last and (added := self.views_to_add(counts[-1])):
            counts.append(counts[-1] + added)
        share = self._left * views / sum(counts)
        spent = max(1, round(share)) if self._goal.steps else max(share, _LEAST_SECONDS)
        self._left -= spent
        return (None, int(spent)) if self._goal.steps else (spent, None)
