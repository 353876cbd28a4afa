"""Finds the cluster's cloud and credentials. Nothing here is watched, so it is read afresh each time."""

from __future__ import annotations

import base64
import re

from activities.apischeme.cloud import (
    SECRET_NAMES,
    SECRET_NAMESPACE,
    Cloud,
    CloudError,
    Connector,
    needs_install_config,
    platform_of,
)
from activities.apischeme.settings import SchemeContext
from activities.apischeme.status import NO_CLIENT
from perdure import ApiError, Failed, Json, Kind, Permission, Refused, disclose
from perdure.apis.builtin import CONFIG_MAP, SECRET
from perdure.apis.openshift import DNS, INFRASTRUCTURE

_INSTALL_CONFIG = "cluster-config-v1"

# What a file of credentials holds besides secrets, and errors must be able to name.
_WORDS = re.compile(r"aws_\w*(?:key_id|access_key|token)|credential_(?:process|source)|(?:service|external)_account")
_SETTINGS = re.compile(
    r"\b(role_arn|web_identity_token_file|project_id|client_email|audience|file|\w+_ur[il])\"?\s*[:=]\s*\"?([^\"\n]+)"
)

PERMISSIONS = (
    Permission(INFRASTRUCTURE, ["get"], names=["cluster"]),
    Permission(DNS, ["get"], names=["cluster"]),
    Permission(CONFIG_MAP, ["get"], namespace="kube-system", names=[_INSTALL_CONFIG]),
    Permission(SECRET, ["get"], namespace=SECRET_NAMESPACE, names=list(SECRET_NAMES.values())),
)

_connector = Connector()


async def connect(ctx: SchemeContext) -> Cloud:
    try:
        infrastructure, dns, config = await _setting(ctx, INFRASTRUCTURE), await _setting(ctx, DNS), None
        if needs_install_config(infrastructure):
            config = await ctx.get(CONFIG_MAP, _INSTALL_CONFIG, "kube-system", live=True)
        platform = platform_of(infrastructure, dns, config)
        secret = await ctx.get(SECRET, platform.secret_name, SECRET_NAMESPACE, live=True)
        data = None if secret is None else {k: base64.b64decode(v or "") for k, v in (secret.get("data") or {}).items()}
        _disclose_settings(data or {})
        return await ctx.probe(_connector.connect, platform, data)
    except (ApiError, CloudError) as error:
        outcome = Refused if isinstance(error, Refused) else Failed
        raise outcome(f"Couldn't create a Cloud Client: {error}", reason=NO_CLIENT) from None


def _disclose_settings(data: dict[str, bytes]) -> None:
    for text in (value.decode(errors="replace") for value in data.values()):
        for public in (*_WORDS.findall(text), *(part for setting in _SETTINGS.findall(text) for part in setting)):
            disclose(public)


async def _setting(ctx: SchemeContext, kind: Kind) -> Json | None:
    try:
        return await ctx.get(kind, "cluster", live=True)
    except ApiError as error:
        if error.status == 404:  # Not even the kind is served, which for DNS is no obstacle on AWS.
            return None
        raise
