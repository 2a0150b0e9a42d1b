"""How a spec shows an option that is not a literal, such as a function: `<weight #5d41402a>`.

The repr of such an object contains its memory address, which differs between equal objects and
between processes, whereas runs are named and compared by their specs.
"""

from typing import Any

lazy from partita_numerics.object_digests import ObjectHasher


class Description(str):
    """A string whose repr has no quotes, so that a spec cannot parse it as a literal."""

    def __repr__(self) -> str:
        return str(self)


def describe_object(value: Any, title: str | None = None) -> Description:
    """Return `title`, by default the object's name, with a digest of the object's content."""
    title = title or getattr(value, "__name__", type(value).__name__).strip("<>")
    try:
        return Description(f"<{title} #{ObjectHasher().compute_digest(value).hex()[:8]}>")
    except Exception:  # An unpicklable object is rejected before it is saved or sent to a worker.
        return Description(f"<{title}>")
