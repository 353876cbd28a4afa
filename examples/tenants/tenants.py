"""Two controllers: a Tenant gets a Namespace and an account, and an App runs there once its Tenant is ready."""

import secrets
from pathlib import Path
from typing import Annotated

from pydantic import Field

from perdure import (
    Column,
    Context,
    Controller,
    Effect,
    Json,
    Model,
    Once,
    Permission,
    Refers,
    Refused,
    Report,
    Resource,
    Settings,
    Status,
    Workflow,
    children,
    dig,
    effect,
    report_conditions,
)
from perdure.apis.builtin import CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, JOB, NAMESPACE, ROLE_BINDING, SECRET, SERVICE

GROUP = "examples.perdure.io"


class TenantSpec(Model):
    group: str
    """The group of users that may edit the Tenant's Namespace."""


class TenantStatus(Status):
    account_id: str | None = None
    """The Tenant's account in the billing system."""


class Tenant(Resource, group=GROUP, namespaced=False, columns=[Column("Account", ".status.accountId")]):
    """A team. It gets a Namespace of the same name."""

    spec: TenantSpec
    status: TenantStatus


class Billing(Settings):
    accounts: Path
    """A folder that stands in for the billing system."""


@children(NAMESPACE)
def namespace(tenant: Tenant) -> Json:
    return {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}


@children(ROLE_BINDING)
def editors(tenant: Tenant) -> Json:
    return {
        "metadata": {"name": "editors", "namespace": tenant.metadata.name},
        "roleRef": {"apiGroup": CLUSTER_ROLE.group, "kind": "ClusterRole", "name": "edit"},
        "subjects": [{"apiGroup": CLUSTER_ROLE.group, "kind": "Group", "name": tenant.spec.group}],
    }


def account_id(tenant: Tenant) -> str:
    return f"tenant-{tenant.metadata.name}"


def close_account(ctx: Context[Tenant, Billing], task: Effect[str]) -> None:
    if task.record == account_id(ctx.obj):  # whoever can edit the Tenant can edit its record
        (ctx.settings.accounts / task.record).unlink(missing_ok=True)


@effect(account_id, undo=close_account)
def open_account(ctx: Context[Tenant, Billing], task: Effect[str]) -> TenantStatus:
    (ctx.settings.accounts / task.record).write_text(ctx.obj.spec.group)
    return TenantStatus(account_id=task.record)


tenants = Controller(
    "tenants",
    Tenant,
    Workflow("Tenant", ensure=[namespace, editors, open_account]),
    settings=Billing,
    permissions=[Permission(CLUSTER_ROLE, ["bind"], names=["edit"])],  # or it might bind any role
)


class AppSpec(Model):
    tenant: Annotated[str, Refers(Tenant, ready=True, protect=True)]
    """The Tenant in whose Namespace it is."""
    config: Annotated[str | None, Refers(CONFIG_MAP)] = None
    """A ConfigMap of environment variables. The pods restart when it changes."""
    version: str = Field(pattern=r"^[a-z0-9]([a-z0-9.]*[a-z0-9])?$", max_length=20)
    """The image's tag. Each version's migration must complete before its pods start."""
    replicas: int = Field(default=1, ge=0, le=10)


class AppStatus(Status):
    ready_replicas: int = 0


class App(Resource, group=GROUP, columns=[Column("Pods", ".status.readyReplicas")]):
    """Runs the image REGISTRY/TENANT/NAME:VERSION."""

    spec: AppSpec
    status: AppStatus


@children(SECRET)
async def credentials(ctx: Context[App]) -> Json:
    tenant = await ctx.get(Tenant, ctx.obj.spec.tenant)
    if tenant is None or tenant.metadata.name != ctx.key.namespace:
        raise Refused(f"an App of {ctx.obj.spec.tenant} must be in the Namespace of that name", reason="WrongTenant")
    return {"stringData": {"PASSWORD": Once(secrets.token_urlsafe), "ACCOUNT": tenant.status.account_id}}


def container(app: App) -> Json:
    image = f"registry.example.com/{app.spec.tenant}/{app.metadata.name}:{app.spec.version}"
    return {"name": "app", "image": image, "envFrom": [{"secretRef": {"name": app.metadata.name}}]}


@children(JOB, ready=True)
def migration(app: App) -> Json:
    pod = {"restartPolicy": "Never", "containers": [{**container(app), "args": ["migrate"]}]}
    return {"metadata": {"name": f"{app.metadata.name}-{app.spec.version}"}, "spec": {"template": {"spec": pod}}}


@children(DEPLOYMENT, SERVICE, ready=True)
async def server(ctx: Context[App]) -> list[Json]:
    app, main = ctx.obj, container(ctx.obj)
    labels = {"app": app.metadata.name}
    inputs = {f"{GROUP}/credentials": await ctx.fingerprint(SECRET, app.metadata.name)}
    if app.spec.config:
        main["envFrom"].append({"configMapRef": {"name": app.spec.config}})
        inputs[f"{GROUP}/config"] = await ctx.fingerprint(CONFIG_MAP, app.spec.config)
    template = {"metadata": {"labels": labels, "annotations": inputs}, "spec": {"containers": [main]}}
    spec = {"replicas": app.spec.replicas, "selector": {"matchLabels": labels}, "template": template}
    return [
        {"kind": "Deployment", "spec": spec},
        {"kind": "Service", "spec": {"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}},
    ]


async def app_status(ctx: Context[App], report: Report) -> None:
    await report_conditions(ctx, report)
    deployment = await ctx.get(DEPLOYMENT, ctx.key.name)
    await ctx.set_status(AppStatus(ready_replicas=dig(deployment, "status", "readyReplicas") or 0))


apps = Controller("apps", App, Workflow("App", ensure=[credentials, migration, server]), status=app_status)
