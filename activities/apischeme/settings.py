"""The flags of `apischeme`."""

from __future__ import annotations

from collections.abc import Iterator

from pydantic import field_validator

from perdure import CommaList, Context, Duration, Settings
from perdure.apis.openshift import APIScheme
from perdure.objects.names import namespace_name


class APISchemeSettings(Settings):
    apischeme_namespaces: CommaList = ()
    """The namespaces whose APISchemes are served. Default: all."""
    dns_check_interval: Duration = 60
    """How often load balancers and DNS records are checked, and the longest wait between two tries."""
    dns_write_window: Duration | None = None
    """How long a name is watched after a DNS write that the cloud never answered. Default: 15m on AWS, 1h on GCP."""

    @field_validator("apischeme_namespaces")
    @classmethod
    def _are_namespaces(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(namespace_name, names))

    def warnings(self) -> Iterator[str]:
        if not self.apischeme_namespaces:
            yield (
                "every namespace is served, so whoever may create an APIScheme anywhere can expose the API server: "
                "set --apischeme-namespaces"
            )

    def serves(self, namespace: str) -> bool:
        return not self.apischeme_namespaces or namespace in self.apischeme_namespaces


SchemeContext = Context[APIScheme, APISchemeSettings]
