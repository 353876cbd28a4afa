"""What the lab raises."""

from importlib.util import find_spec


class LabError(Exception):
    """The lab could not do what was asked. The message is written for the person who asked."""


class ApiError(LabError):
    """An API server refused a request."""

    def __init__(self, request: str, status: int, message: str, reason: str = "", name: str = "") -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status, self.message, self.reason = status, message, reason
        self._name = name

    @property
    def absent(self) -> bool:
        """The object does not exist. A kind that is not served also gives 404, but then no object is named."""
        return self.status == 404 and bool(self._name)


def require(module: str) -> None:
    """Fails with advice unless a module of the `lab` extra is installed."""
    if find_spec(module) is None:
        raise LabError(f"the lab needs the Python module {module}: install it with pip install 'perdure[lab]'")
