"""Runs an operator as in production: as a ServiceAccount that has only the roles that `perdure rbac` prints."""

import contextlib
import io
import json
import secrets
from pathlib import Path

import yaml

from perdure.apis.builtin import NAMESPACE
from perdure.runtime import loader
from perdure.sdk.settings import flag
from perdure.testing import eventually
from tests.support import exit_code, ready_operator

HOME = "perdure-accounts"


@contextlib.contextmanager
def confined_operator(lab, name, *flags, env=None):
    """Like `ready_operator`. A hub's or a leader's kubeconfig keeps its address, and gets an account's token too.

    It fails at the end if any request was denied, since some, such as Events, would otherwise go unnoticed.
    """
    [controller] = loader.load([name])
    given = named(flags)
    own = [f"{key}={value}" for key, value in given.items() if key in map(flag, controller.settings.model_fields)]
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(account(lab.cluster, f"--controllers={name}", *own))
        given["--kubeconfig"], accounts = local.kubeconfig(), [local]
        for other in controller.clusters:
            remote = stack.enter_context(account(lab.remote(), f"--controllers={name}", f"--cluster={other}", *own))
            [entry] = json.loads(Path(given[f"--{other}-kubeconfig"]).read_text())["clusters"]
            given[f"--{other}-kubeconfig"] = remote.kubeconfig(entry["cluster"]["server"])
            accounts.append(remote)
        arguments = [key if value is None else f"{key}={value}" for key, value in given.items()]
        yield stack.enter_context(ready_operator(lab, name, *arguments, env=env))
        eventually(lambda: all(each.requests() for each in accounts))  # so it did not run as the administrator


@contextlib.contextmanager
def account(cluster, *arguments):
    """Applies what `perdure rbac` prints for these arguments, and removes it afterwards."""
    name = f"operator-{secrets.token_hex(4)}"
    cluster.apply({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": HOME}})
    made = [cluster.apply(each) for each in rbac(*arguments, f"--name={name}", f"--namespace={HOME}")]
    try:
        granted = Account(cluster, name, HOME)
        granted.await_roles(made)
        yield granted
        assert not (denied := granted.denied()), f"the roles for the {cluster.name} cluster lack {denied}"
    finally:
        for each in made:
            cluster.delete(each)


def rbac(*arguments):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        assert not exit_code("rbac", *arguments)
    return list(yaml.safe_load_all(printed.getvalue()))


def named(flags):
    """Values by flag, whether written `--a=b` or `--a b`. A switch has None."""
    given = {}
    for word in map(str, flags):
        if word.startswith("--"):
            key, equals, value = word.partition("=")
            given[key] = value if equals else None
        else:
            given[key] = word
    return given


class Account:
    def __init__(self, cluster, name, namespace):
        self.cluster, self.user = cluster, f"system:serviceaccount:{namespace}:{name}"
        self._file = cluster.kubeconfig_for(name, namespace)
        self.token = json.loads(self._file.read_text())["users"][0]["user"]["token"]
        self._audit = cluster.audit()

    def kubeconfig(self, url=None):
        return self.cluster.write_kubeconfig(self._file, url=url, token=self.token)

    def may(self, verb, resource, group="", namespace="", name=""):
        resource, _, subresource = resource.partition("/")
        what = {"group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name}
        review = {"spec": {"user": self.user, "resourceAttributes": {**what, "verb": verb}}}
        reply = self.cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    def await_roles(self, manifests):
        """The API server learns of a role through a watch of its own."""
        for role in (each for each in manifests if "rules" in each):
            rule, namespace = role["rules"][0], role["metadata"].get("namespace", "")
            verb, resource, group = rule["verbs"][0], rule["resources"][0], rule["apiGroups"][0]
            asked = (verb, resource, group, namespace, *rule.get("resourceNames", ())[:1])
            eventually(lambda asked=asked: self.may(*asked))

    def requests(self):
        return [each for each in self._audit.requests() if each.user == self.user]

    def denied(self):
        """Admission answers 403 too, as for a terminating namespace, so the authorizer is asked which were its own."""
        refused = {
            (each.verb, each.resource, _group(each.uri), each.namespace, each.name)
            for each in self.requests()
            if each.status == 403
        }
        return sorted(each for each in refused if not self.may(*each))


def _group(uri):
    return uri.split("/")[2] if uri.startswith("/apis/") else ""
