"""The unit of work that the runner executes, resumes and tracks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from partita.tracking.record import OutboxRecord


@dataclass(frozen=True, eq=False)
class WorkerJob(ABC):
    """A picklable unit of work. Its tables and components are sent to each worker only once."""

    key: str
    """The job's identity. A job whose key has a finished run is skipped."""

    @abstractmethod
    def build_initial_record(self) -> OutboxRecord:
        """Return the name, parameters and tags. A failed job is stored with only these."""

    @abstractmethod
    def run(self) -> OutboxRecord:
        """Compute the record on a worker. It may be called twice if a worker is lost."""
