"""What a controller's author gives to the fault harness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from perdure.lab import Lab

PHASES = ("create", "change", "delete")


class Scenario(Protocol):
    """A user's actions on one instance, as a module or an object. Many instances run side by side.

    `name` is a short DNS label. It must be in the name, namespace or content of all that the controller writes and
    watches for the instance, and in the name or namespace of the objects that have workflows.
    """

    def prepare(self, lab: Lab) -> Sequence[str]:
        """Installs what all instances share, and returns the operator's flags. It may be called again."""

    def create(self, lab: Lab, name: str) -> object:
        """Makes the instance, and something foreign beside it. Like `change` and `delete`, it does not wait."""

    def change(self, lab: Lab, name: str) -> object: ...

    def delete(self, lab: Lab, name: str) -> object: ...

    def converged(self, lab: Lab, name: str, phase: str) -> object:
        """Whether "create", "change" or "delete" has taken effect. It may play a kubelet's or a cloud's part.

        With `hurry`, it can play those of an approver and of the clock too.
        """

    def snapshot(self, lab: Lab, name: str) -> object:
        """All the instance's state as JSON data, without its name, uids, versions, times or allocated addresses."""

    def cleanup(self, lab: Lab, name: str) -> object:
        """Removes whatever is left, in any phase."""


@runtime_checkable
class Verifying(Protocol):
    """A scenario with invariants of its own."""

    def verify(self, lab: Lab, name: str, phase: str) -> object:
        """Is called once when an instance has come to rest after a phase. An `AssertionError` fails that run."""


@runtime_checkable
class Arranging(Protocol):
    """A scenario whose instances need something first, which is no part of any phase."""

    def arrange(self, names: Sequence[str]) -> None:
        """Returns when that is in place for all of them."""

    def arranged(self, name: str, workflow: str) -> bool:
        """Whether a workflow is for such a thing, and so outlives the instance."""
