"""Stops a study's child processes on all Dask workers when the study's process dies."""

from typing import Any

from distributed import SchedulerPlugin
from distributed.protocol.pickle import dumps

from partita.processes import child_groups


class StopChildrenOnDisconnect(SchedulerPlugin):  # type: ignore[misc]
    """Dask cancels a disconnected client's tasks, but cannot interrupt those that are running."""

    def __init__(self, client_id: str, group: str) -> None:
        self.name, self._client_id, self._group = f"partita-{group}", client_id, group

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client_id:
            scheduler.remove_plugin(self.name)
            # The message that `Client.run` broadcasts.
            message = {
                "op": "run",
                "function": dumps(child_groups.stop_group),
                "args": dumps((self._group,)),
            }
            scheduler.loop.add_callback(scheduler.broadcast, msg=message, on_error="ignore")
