"""The burn-in of open lattices alone, for another engine to measure them. Only the coupled replicas run."""

import numpy as np
import torch

from ....core.progress import Bar
from ...engine import Forgetting
from .burn_in import BurnIn
from .replicas import Replicas
from .segments import run_on


@torch.inference_mode()
def forgetting_of(replicas: Replicas, most_rows: int, bar: Bar) -> Forgetting:
    """For all the sets of replicas that have not yet run. Those that would need over `most_rows` get infinity."""
    plan = replicas.plan
    pace = replicas.pace()
    burn_in = BurnIn(replicas, given_rows=None)
    ticks_in_a_row = np.ones(len(plan.members))
    elapsed = torch.zeros_like(replicas.state.widths)
    while len(replicas.sets) and replicas.state.rows_done < most_rows:
        state = replicas.state
        rows = pace.next_epoch(state.rows_done)
        for taken_off in run_on(state, rows):
            elapsed += taken_off
        for _ in burn_in.advance_copies(rows):
            bar.say(f"burning in, {state.rows_done:,} rows")
        burn_in.end_where_coalesced(replicas, pace.next_epoch(state.rows_done))

        is_open = np.isinf(burn_in.rows[replicas.sets])
        if not is_open.all():
            last_exits = replicas.by_set_on_host(elapsed + replicas.clock_times()).max((1, 2))
            ticks_in_a_row[replicas.sets] = last_exits / state.rows_done
            elapsed = elapsed[replicas.on_device(is_open.repeat(replicas.count))]
            replicas = replicas.only(is_open)
    return Forgetting(burn_in.rows, burn_in.rows * ticks_in_a_row / plan.ticks)
