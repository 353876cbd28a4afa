"""What a Sesame asks for, or the rule that it breaks."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import orjson

from activities.sesame.ownership import owner_labels, target_of
from perdure import Json, Key, Refused, parse
from perdure.apis.sesame import ContainerPort, EnvoyPublishing, NodePort, ProviderParameters, SesameSpec
from perdure.objects.names import is_label

# Every step of every rehearsal needs the parsed spec and its manifests, so those of recent specs are kept.
REMEMBERED = 256


@dataclass(frozen=True, eq=False)
class Installation:
    """A valid Sesame."""

    owner: Key
    target: str
    spec: SesameSpec

    @property
    def envoy(self) -> EnvoyPublishing:
        return self.spec.network_publishing.envoy

    def metadata(self, name: str, labels: Json | None = None) -> Json:
        """The metadata of a child in the target."""
        return {"name": name, "namespace": self.target, "labels": {**(labels or {}), **owner_labels(self.owner)}}


def installation_of(sesame: Json) -> Installation | str:
    """The installation or, for a Sesame that is not valid, what is wrong with it."""
    return _read(Key.of(sesame), target_of(sesame), orjson.dumps(sesame.get("spec") or {}))


def address_of(provider: ProviderParameters) -> str | None:
    block = provider.azure or provider.gcp
    return block.address if block else None


@lru_cache(REMEMBERED)
def _read(owner: Key, target: str, spec: bytes) -> Installation | str:
    try:
        wanted = Installation(owner, target, parse(SesameSpec, orjson.loads(spec)))
    except Refused as error:
        return f"The spec is {error.message}"
    return " ".join(_faults(wanted)) or wanted


def _faults(wanted: Installation) -> Iterator[str]:
    envoy = wanted.envoy
    if len(wanted.owner.name) > 63:
        yield "The name is longer than 63 characters, so it does not fit the owner label."
    if not is_label(wanted.target):
        yield f"namespace.name {wanted.target[:80]!r} is not a namespace name: use up to 63 of a-z, 0-9 and inner '-'."
    yield from _port_faults("containerPorts", envoy.container_ports)
    if envoy.type == "NodePortService" and envoy.node_ports:
        yield from _port_faults("nodePorts", envoy.node_ports)
    if envoy.type == "LoadBalancerService":
        yield from _provider_faults(envoy.load_balancer.provider_parameters)


def _port_faults(field: str, ports: Sequence[ContainerPort | NodePort]) -> Iterator[str]:
    first, second = ports
    if {first.name, second.name} != {"http", "https"}:
        yield f"The {field} must be named http and https, not {first.name!r} and {second.name!r}."
    if first.port_number and first.port_number == second.port_number:
        yield f"The {field} must have different numbers, but both are {first.port_number}."


def _provider_faults(provider: ProviderParameters) -> Iterator[str]:
    for name, block in (("aws", provider.aws), ("azure", provider.azure), ("gcp", provider.gcp)):
        if block and name != provider.type.lower():
            yield f"providerParameters.{name} cannot be given when the provider's type is {provider.type}."
    if (address := address_of(provider)) and not _is_plain_address(address):
        yield f"The load balancer's address {address!r} is not a plain IPv4 or IPv6 address."


def _is_plain_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text  # an IPv6 zone
