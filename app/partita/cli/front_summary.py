"""The Pareto front in the output of `partita fit`."""

from typing import Any

import numpy as np

from partita.terminal.console import print_table
from partita_core.multi_objective import ParetoFront

_MAX_DISPLAYED_ROWS = 10


def print_front(front: ParetoFront) -> None:
    """Print evenly spaced members of `front`, the selected member and the hypervolume."""
    count = len(front.members)
    sampled_rows = np.linspace(0, count - 1, _MAX_DISPLAYED_ROWS).round().astype(int).tolist()
    lines = [
        (f"{row}{' (chosen)' * (row == front.selected_index)}", *front.members[row].values)
        for row in sorted({*sampled_rows, front.selected_index})
    ]
    print_table(
        ["Row of the front", *(objective.to_spec() for objective in front.objectives)], lines
    )
    sample_note = f"{len(lines)} of {count} rows; --json has all. " * (len(lines) < count)
    hypervolume = f"The hypervolume is {front.hypervolume:.4g}."
    print(f"{sample_note}{hypervolume} --select ROW selects another row.\n")


def front_to_json(front: ParetoFront) -> dict[str, Any]:
    return {
        "objectives": [objective.to_spec() for objective in front.objectives],
        "values": [list(member.values) for member in front.members],
        "chosen": front.selected_index,
        "hypervolume": front.hypervolume,
    }
