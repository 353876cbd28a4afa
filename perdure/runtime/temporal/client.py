"""Finds Temporal as its own tools do, and tells a server that is away from a mistake."""

from __future__ import annotations

import asyncio
import logging
import os
import re
from datetime import timedelta
from functools import cache

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile, ClientConnectConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from perdure.base.errors import UsageError
from perdure.base.redaction import conceal
from perdure.durable.converter import CONVERTER
from perdure.durable.names import SEARCH_ATTRIBUTES
from perdure.runtime.temporal.settings import TemporalSettings

log = logging.getLogger(__name__)

_TIMEOUT = timedelta(seconds=5)
_REJECTIONS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_MISTAKE = re.compile(
    r"certificate|InvalidContentType|corrupt message|Invalid ?(Uri|Config|Header)|Unauthenticated", re.I
)


class Away(Exception):
    """Temporal does not answer."""


class NoNamespace(UsageError):
    """Temporal answers, but has no such namespace."""


def configuration(settings: TemporalSettings) -> ClientConnectConfig:
    """Flags come before Temporal's variables, and those before its profile."""
    flags = {
        "TEMPORAL_ADDRESS": settings.temporal_address,
        "TEMPORAL_NAMESPACE": settings.temporal_namespace,
        "TEMPORAL_API_KEY": settings.temporal_api_key,
        "TEMPORAL_TLS": "" if settings.temporal_tls is None else str(settings.temporal_tls).lower(),
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": settings.temporal_tls_ca_path,
        "TEMPORAL_TLS_CLIENT_CERT_PATH": settings.temporal_tls_cert_path,
        "TEMPORAL_TLS_CLIENT_KEY_PATH": settings.temporal_tls_key_path,
        "TEMPORAL_TLS_SERVER_NAME": settings.temporal_tls_server_name,
    }
    variables = {name: value for name, value in os.environ.items() if name.startswith("TEMPORAL_") and value}
    variables |= {name: str(value) for name, value in flags.items() if value}
    file = settings.temporal_config_file
    if file and not file.is_file():
        raise UsageError(f"--temporal-config-file: there is no file {file}")
    try:
        profile = ClientConfigProfile.load(
            settings.temporal_profile or None, config_source=file, override_env_vars=variables
        )
        found = profile.to_client_connect_config()
    except (RuntimeError, OSError) as error:
        raise UsageError(f"Temporal's configuration cannot be used: {str(error).splitlines()[0]}") from None
    conceal(found.get("api_key") or "")
    found.setdefault("target_host", "localhost:7233")
    found.setdefault("namespace", "default")
    return found


async def connect(config: ClientConnectConfig, runtime: Runtime | None = None) -> Client:
    """Tries once. Raises `Away`, or `UsageError` for what waiting will not mend."""
    where = f"Temporal at {config['target_host']}"
    try:
        # Payloads are too small to repay the CPU that compressing them takes.
        connecting = Client.connect(
            **config, data_converter=CONVERTER, runtime=runtime or _silent(), grpc_compression=GrpcCompression.NONE
        )
        client = await asyncio.wait_for(connecting, 2 * _TIMEOUT.total_seconds())
    except TimeoutError:
        raise Away(f"{where} does not answer") from None
    except (RuntimeError, ValueError) as error:
        cause = _innermost(str(error))
        if isinstance(error, ValueError) or _MISTAKE.search(str(error)):
            raise UsageError(f"cannot connect to {where}: {cause}; check the TLS settings and the API key") from None
        raise Away(f"{where} is unreachable ({cause})") from None
    await namespace_id(client)
    return client


async def namespace_id(client: Client) -> str:
    """It changes when Temporal's database is lost."""
    where = f"Temporal at {client.service_client.config.target_host}"
    try:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        return (await client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)).namespace_info.id
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise NoNamespace(f"{where} has no namespace {client.namespace!r}") from None
        if error.status in _REJECTIONS:
            raise UsageError(f"{where} refuses access to the namespace {client.namespace!r}: {error.message}") from None
        raise Away(f"{where} is unreachable ({error.message})") from None


async def register_search_attributes(client: Client) -> bool:
    """Returns whether they can be used. Everything works without them."""
    service, namespace = client.operator_service, client.namespace
    try:
        known = await service.list_search_attributes(ListSearchAttributesRequest(namespace=namespace), timeout=_TIMEOUT)
        keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
        if missing := {key.name: keyword for key in SEARCH_ATTRIBUTES if key.name not in known.custom_attributes}:
            request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
            await service.add_search_attributes(request, timeout=_TIMEOUT)
    except RPCError as error:
        log.info("search attributes were not registered (%s); they are used if they exist", error.message)
        return error.status in (*_REJECTIONS, RPCStatusCode.UNIMPLEMENTED)
    return True


@cache
def _silent() -> Runtime:
    """For commands, which report a failure themselves. The default runtime would print its own lines as well."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _innermost(text: str) -> str:
    """The SDK's errors are nested Rust values, whose last quoted text is the cause."""
    quoted = re.findall(r'"([^"]+)"', text)
    return str(quoted[-1]) if quoted and "ertificate" not in text else text.rpartition("error: ")[2].strip(" })")
