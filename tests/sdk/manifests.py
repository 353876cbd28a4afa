"""Children for a Gadget's spec."""

from perdure.apis.builtin import DEPLOYMENT


def config_map(name="it", namespace=None, **data):
    return {
        "kind": "ConfigMap",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "data": data,
    }


def deployment(name="it", **container):
    pod = {"containers": [{"name": "main", "image": "app:1", **container}]}
    template = {"metadata": {"labels": {"app": "it"}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": "it"}}, "template": template}
    return {"kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def service(port):
    return {"kind": "Service", "spec": {"type": "NodePort", "ports": [{"name": "web", "port": port}]}}


def container_of(thing):
    return thing.child(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0]
