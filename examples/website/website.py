"""Serves a page with nginx. In this folder: `perdure run --controllers website:controller`."""

from collections.abc import Iterator

from pydantic import Field

from perdure import Column, Controller, Json, Model, Resource, Workflow, children
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT, SERVICE


class WebsiteSpec(Model):
    html: str
    """The page."""
    replicas: int = Field(default=1, ge=0, le=10)
    """How many pods serve it."""
    public: bool = False
    """Whether it gets a Service."""


class Website(Resource, group="examples.perdure.io", columns=[Column("Replicas", ".spec.replicas")]):
    spec: WebsiteSpec


@children(CONFIG_MAP)
def page(site: Website) -> Json:
    return {"data": {"index.html": site.spec.html}}


@children(DEPLOYMENT, SERVICE, ready=True)
def server(site: Website) -> Iterator[Json]:
    labels = {"website": site.metadata.name}
    mount = {"name": "page", "mountPath": "/usr/share/nginx/html"}
    pod = {
        "containers": [{"name": "nginx", "image": "nginx:1.27", "volumeMounts": [mount]}],
        "volumes": [{"name": "page", "configMap": {"name": site.metadata.name}}],
    }
    yield {
        "kind": "Deployment",
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
    if site.spec.public:
        yield {"kind": "Service", "spec": {"selector": labels, "ports": [{"port": 80}]}}


controller = Controller("website", Website, Workflow("Website", ensure=[page, server]))
