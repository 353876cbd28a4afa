"""The Deployment, the DaemonSet, the Job and the config file.

Server defaults are spelt out, so that a stored spec equals its manifest. Values and the order of lists are those of the
Sesame operator: any difference in a pod template would restart the pods of an installation that is taken over.
"""

from __future__ import annotations

import re
import sys

import yaml

from activities.sesame.installation import Installation
from activities.sesame.ownership import CERTGEN, CERTGEN_JOB, owner_labels
from perdure import Json
from perdure.apis.sesame import NodePlacement, Placement

XDS_PORT = 8001
_METRICS_PORT, _ENVOY_METRICS_PORT, _SHUTDOWN_PORT = 8000, 8002, 8090
_USUAL_PORTS = {"http": 8080, "https": 8443}
_CONFIG_FILE = "sesame.yaml"
_FILE_MODE = 0o644
_RENEW_CERTIFICATES_AFTER = 90 * 24 * 3600  # they last a year, and a Job that is removed is run again
_NAMESPACE_VARIABLE = "Sesame_NAMESPACE"  # Sesame's own commands read this spelling


def config_map(wanted: Installation) -> Json:
    controller = wanted.spec.gateway_controller_name
    lines = [
        *(["gateway:", f"  controllerName: {_scalar(controller)}"] if controller else []),
        "disablePermitInsecure: false",
        "tls:",
        "  fallback-certificate:",
        "  envoy-client-certificate:",
        *(["enableExternalNameService: true"] if wanted.spec.enable_external_name_service else []),
        "accesslog-format: envoy",
    ]
    return {"metadata": wanted.metadata("sesame"), "data": {_CONFIG_FILE: "\n".join(lines) + "\n"}}


def certgen_job(wanted: Installation, image: str) -> Json:
    flags = ["--kube", "--incluster", "--overwrite", "--secrets-format=compact"]
    command = ["sesame", "certgen", *flags, f"--namespace=$({_NAMESPACE_VARIABLE})"]
    certgen = _container("sesame", image, command, env=_environment(), imagePullPolicy="Always")
    return {
        "metadata": _metadata(wanted, CERTGEN_JOB, CERTGEN, {"app.kubernetes.io/part-of": "project-sesame"}),
        "spec": {
            "parallelism": 1,
            "completions": 1,
            "backoffLimit": 1,
            "ttlSecondsAfterFinished": _RENEW_CERTIFICATES_AFTER,
            "template": {
                "metadata": {"labels": owner_labels(wanted.owner)},
                "spec": _pod(CERTGEN, None, containers=[certgen], restartPolicy="Never"),
            },
        },
    }


def deployment(wanted: Installation, image: str) -> Json:
    sesame = _container(
        "sesame",
        image,
        ["sesame"],
        args=_serve_arguments(wanted),
        ports=[_port("xds", XDS_PORT), _port("metrics", _METRICS_PORT), _port("debug", 6060)],
        env=_environment("POD_NAME"),
        volumeMounts=[_mount("sesamecert", "/certs", readOnly=True), _mount("sesame-config", "/config", readOnly=True)],
        livenessProbe=_probe(**_http("/healthz", _METRICS_PORT)),
        readinessProbe=_probe(tcpSocket={"port": XDS_PORT}, initialDelaySeconds=15),
    )
    config = {"name": "sesame", "items": [{"key": _CONFIG_FILE, "path": _CONFIG_FILE}], "defaultMode": _FILE_MODE}
    same_node = {"labelSelector": {"matchLabels": {"app": "sesame"}}, "topologyKey": "kubernetes.io/hostname"}
    spread = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": same_node}]}
    pod = _pod(
        "sesame",
        (wanted.spec.node_placement or NodePlacement()).sesame,
        containers=[sesame],
        volumes=[_secret_volume("sesamecert"), {"name": "sesame-config", "configMap": config}],
        affinity={"podAntiAffinity": spread},
    )
    return {
        "metadata": _metadata(wanted, "sesame"),
        "spec": {
            **_managing("sesame", pod, {"prometheus.io/port": str(_METRICS_PORT)}),
            "replicas": wanted.spec.replicas,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "50%"}},
            "progressDeadlineSeconds": 600,
        },
    }


def daemon_set(wanted: Installation, image: str, envoy_image: str) -> Json:
    certificates, admin = _mount("envoycert", "/certs", readOnly=True), _mount("envoy-admin", "/admin")
    bootstrap = _container(
        "envoy-initconfig",
        image,
        ["sesame"],
        args=[
            "bootstrap",
            "/config/envoy.json",
            "--xds-address=sesame",
            f"--xds-port={XDS_PORT}",
            "--xds-resource-version=v3",
            "--resources-dir=/config/resources",
            *_tls_arguments("envoy"),
        ],
        env=_environment(),
        volumeMounts=[certificates, _mount("envoy-config", "/config")],
    )
    shutdown_manager = _container(
        "shutdown-manager",
        image,
        ["/bin/sesame"],
        args=["envoy", "shutdown-manager"],
        volumeMounts=[admin],
        livenessProbe=_probe(**_http("/healthz", _SHUTDOWN_PORT), initialDelaySeconds=3),
        lifecycle={"preStop": {"exec": {"command": ["/bin/sesame", "envoy", "shutdown"]}}},
    )
    envoy = _container(
        "envoy",
        envoy_image,
        ["envoy"],
        args=[
            "-c",
            "/config/envoy.json",
            f"--service-cluster $({_NAMESPACE_VARIABLE})",
            "--service-node $(ENVOY_POD_NAME)",
            "--log-level info",
        ],
        ports=[_port(each.name, each.port_number) for each in wanted.envoy.container_ports],
        env=_environment("ENVOY_POD_NAME"),
        volumeMounts=[certificates, _mount("envoy-config", "/config", readOnly=True), admin],
        readinessProbe=_probe(**_http("/ready", _ENVOY_METRICS_PORT), initialDelaySeconds=3, periodSeconds=4),
        lifecycle={"preStop": _http("/shutdown", _SHUTDOWN_PORT)},
    )
    pod = _pod(
        "envoy",
        (wanted.spec.node_placement or NodePlacement()).envoy,
        initContainers=[bootstrap],
        containers=[shutdown_manager, envoy],
        volumes=[_secret_volume("envoycert"), *({"name": n, "emptyDir": {}} for n in ("envoy-config", "envoy-admin"))],
        automountServiceAccountToken=False,
        terminationGracePeriodSeconds=300,
    )
    scraped_at = {"prometheus.io/path": "/stats/prometheus", "prometheus.io/port": str(_ENVOY_METRICS_PORT)}
    return {
        "metadata": _metadata(wanted, "envoy"),
        "spec": {
            **_managing("envoy", pod, scraped_at),
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%", "maxSurge": 0}},
        },
    }


def _scalar(text: str) -> str:
    """Text as a YAML string on one line."""
    # Go's parser, unlike PyYAML, also takes `y`, `1e3` and `0o7` for something other than text.
    quoted = not text.isprintable() or re.fullmatch(r"[yYnN]|[-+.0-9][\w.:+ -]*", text)
    return yaml.safe_dump(text, default_style='"' if quoted else None, width=sys.maxsize).partition("\n")[0]


def _serve_arguments(wanted: Installation) -> list[str]:
    moved = [each for each in wanted.envoy.container_ports if each.port_number != _USUAL_PORTS[each.name]]
    ingress_class = wanted.spec.ingress_class_name
    return [
        "serve",
        "--incluster",
        "--xds-address=0.0.0.0",
        f"--xds-port={XDS_PORT}",
        *_tls_arguments("sesame"),
        f"--config-path=/config/{_CONFIG_FILE}",
        *(f"--envoy-service-{each.name}-port={each.port_number}" for each in moved),
        *([f"--ingress-class-name={ingress_class}"] if ingress_class else []),
    ]


def _tls_arguments(of: str) -> list[str]:
    return [f"--{of}-cafile=/certs/ca.crt", f"--{of}-cert-file=/certs/tls.crt", f"--{of}-key-file=/certs/tls.key"]


def _metadata(wanted: Installation, name: str, app: str = "sesame", labels: Json | None = None) -> Json:
    recommended = {
        "app.kubernetes.io/name": app,
        "app.kubernetes.io/instance": wanted.owner.name,
        "app.kubernetes.io/component": "ingress-controller",
        "app.kubernetes.io/managed-by": "sesame-operator",
    }
    return wanted.metadata(name, recommended | (labels or {}))


def _managing(app: str, pod: Json, scraped_at: Json) -> Json:
    metadata = {"labels": {"app": app}, "annotations": {"prometheus.io/scrape": "true", **scraped_at}}
    return {
        "selector": {"matchLabels": {"app": app}},
        "template": {"metadata": metadata, "spec": pod},
        "revisionHistoryLimit": 10,
    }


def _pod(account: str, placement: Placement | None, **fields: object) -> Json:
    pod: Json = {
        "serviceAccountName": account,
        "serviceAccount": account,
        "securityContext": {"runAsUser": 65534, "runAsGroup": 65534, "runAsNonRoot": True},
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        **fields,
    }
    # The server stores neither an empty selector nor an empty string in a toleration.
    if placement and placement.node_selector:
        pod["nodeSelector"] = placement.node_selector
    if placement and placement.tolerations:
        pod["tolerations"] = [
            {key: value for key, value in each.to_json().items() if value != ""} for each in placement.tolerations
        ]
    return pod


def _container(name: str, image: str, command: list[str], **fields: object) -> Json:
    return {
        "name": name,
        "image": image,
        "command": command,
        "imagePullPolicy": "IfNotPresent",
        "resources": {},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        **fields,
    }


def _environment(pod_name_variable: str = "") -> list[Json]:
    paths = {_NAMESPACE_VARIABLE: "metadata.namespace", pod_name_variable: "metadata.name"}
    return [
        {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}
        for name, path in paths.items()
        if name
    ]


def _port(name: str, number: int) -> Json:
    return {"name": name, "containerPort": number, "protocol": "TCP"}


def _mount(volume: str, path: str, **fields: object) -> Json:
    return {"name": volume, "mountPath": path, **fields}


def _secret_volume(name: str) -> Json:
    return {"name": name, "secret": {"secretName": name, "defaultMode": _FILE_MODE}}


def _http(path: str, port: int) -> Json:
    return {"httpGet": {"path": path, "port": port, "scheme": "HTTP"}}


def _probe(**fields: object) -> Json:
    return {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3, **fields}
