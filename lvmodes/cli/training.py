"""What the two training commands share: on several ranks, only the first reads stdin or speaks."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from lvmodes.cli import options
from lvmodes.cli.output import announce
from lvmodes.errors import LvmodesError
from lvmodes.stopping import Stopped

if TYPE_CHECKING:
    from lvmodes.stages.results import Result

Trained = TypeVar("Trained", bound="Result")


def train_and_announce(
    given: dict[str, Any],
    train: Callable[[dict[str, Any]], Trained],
    summary: Callable[[Trained], Iterable[str]],
) -> None:
    """`given` are a command's options, which have the names of its function's parameters."""
    as_json = given.pop("json")
    # Else torch warns on every rank whose address has no name. It reads this on import.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from lvmodes.training.rendezvous import joined
    from lvmodes.training.team import ALONE, LostRankError

    team = ALONE
    try:
        with joined() as team:
            store = given["store"]
            leaders = team.hear(str(options.store_path(store)) if team.leads else None)
            path = leaders if store == "-" else store
            result = train(given | {"store": path, "split": options.shares(given["split"])})
            if team.leads:
                announce(result, summary(result), as_json)
    except (LvmodesError, Stopped) as error:
        # The rank that is lost may be the first.
        if team.leads or (team.rank == 1 and isinstance(error, LostRankError)):
            raise
        sys.exit(error.exit_code)
