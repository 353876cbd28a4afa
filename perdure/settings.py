"""Settings. Each field is a flag, `--like-this`, and an environment variable, `PERDURE_LIKE_THIS`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d+(?:\.\d+)?)(ms|s|m|h)"


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{_SPAN})+", value.strip()):
        raise ValueError("expected a duration such as 500ms, 30s or 1m30s")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, value))


def _items(value: object) -> object:
    return tuple(filter(None, map(str.strip, value.split(",")))) if isinstance(value, str) else value


def _address(value: str) -> str:
    host, colon, port = value.rpartition(":")
    if value and not (colon and port.isdecimal() and int(port) < 65536 and "/" not in host):
        raise ValueError("expected HOST:PORT")
    return value


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
"""Seconds, written as `30s` or `1m30s`."""

CommaList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_items)]
"""Words, written as `a,b`."""

Address = Annotated[str, AfterValidator(_address)]


class Settings(BaseSettings):
    """Base of a controller's settings. A field's docstring is its help, and a field without a default is required."""

    model_config = SettingsConfigDict(
        env_prefix="PERDURE_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    def warnings(self) -> Iterable[str]:
        """What is allowed but risky about these values. The operator logs it when it starts."""
        return ()


class ClusterSettings(Settings):
    kubeconfig: str = ""
    """The kubeconfig file. Default: KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount."""
    context: str = ""
    """The kubeconfig context. Default: its current one."""
    cluster_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{0,63}$")] = ""
    """Names this cluster in workflow ids and task queues. Default: from the uid of the Namespace kube-system."""


class TemporalSettings(Settings):
    temporal_address: Address = ""
    """Temporal's HOST:PORT. Default: TEMPORAL_ADDRESS, then the profile's, then localhost:7233."""
    temporal_namespace: str = ""
    """The Temporal namespace. Default: TEMPORAL_NAMESPACE, then the profile's, then "default"."""
    temporal_profile: str = ""
    """A profile of Temporal's configuration file. Default: TEMPORAL_PROFILE, then "default"."""
    temporal_config_file: Path | None = None
    """Temporal's configuration file. Default: TEMPORAL_CONFIG_FILE, then the Temporal CLI's."""
    temporal_api_key: Annotated[str, Field(repr=False)] = ""
    """An API key, which turns TLS on. Prefer the variable: other users can see flags. Default: TEMPORAL_API_KEY."""
    temporal_tls: bool | None = None
    """Whether to use TLS. Default: TEMPORAL_TLS, or on if an API key or a TLS file is given."""
    temporal_tls_ca_path: Path | None = None
    """The CA of Temporal's certificate. Default: TEMPORAL_TLS_SERVER_CA_CERT_PATH."""
    temporal_tls_cert_path: Path | None = None
    """A client certificate. Default: TEMPORAL_TLS_CLIENT_CERT_PATH."""
    temporal_tls_key_path: Path | None = None
    """The client certificate's key. Default: TEMPORAL_TLS_CLIENT_KEY_PATH."""
    temporal_tls_server_name: str = ""
    """The name to expect in Temporal's certificate. Default: TEMPORAL_TLS_SERVER_NAME."""


class RunSettings(Settings):
    dry_run: bool = False
    """Log what would change, and change nothing. Temporal is not used."""
    leader_elect: bool = False
    """Let only one replica send wakes. Every replica still runs steps."""
    leader_elect_namespace: str = ""
    """Where the Lease is kept. Default: the pod's, or the kubeconfig context's, namespace."""
    leader_elect_lease_duration: Duration = 15
    """How long a silent leader keeps the Lease."""
    audit_interval: Duration = 60
    """How often open workflows are compared with the objects that need one."""
    watch_timeout: Duration = 300
    """How long a watch lasts before it is renewed, and so how long one can be silently dead."""
    max_cached_workflows: Annotated[int, Field(ge=2)] = 1000
    """Workflows that each controller keeps in memory. Others are replayed when they wake."""
    health_probe_bind_address: Address = ""
    """Serve /healthz and /readyz on this [HOST]:PORT. Default: not served."""
    metrics_bind_address: Address = ""
    """Serve Prometheus metrics at /metrics on this [HOST]:PORT. Default: not served."""
    log_format: Literal["text", "json"] = "text"
    """text or json."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """debug, info, warning or error."""
