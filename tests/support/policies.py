"""Makes the real API server refuse creations, as a cluster's administrators would."""

from contextlib import contextmanager

from perdure.lab import ApiError
from perdure.testing import eventually

DENIAL = "not in this namespace"
_API = "admissionregistration.k8s.io/v1"


@contextmanager
def denying(cluster, kind, namespace, sample, reason):
    """A ValidatingAdmissionPolicy against new objects of a kind. `sample` is one that would be accepted otherwise."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [kind.plural]}
    check = {"expression": f"request.namespace != '{namespace}'", "message": DENIAL, "reason": reason}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]},
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    made = [
        cluster.create({"apiVersion": _API, "kind": name, "metadata": {"name": namespace}, "spec": spec})
        for name, spec in specs.items()
    ]

    def in_force():
        try:
            cluster.request("POST", cluster.path(kind, namespace=namespace), sample, query={"dryRun": "All"})
        except ApiError as error:
            return DENIAL in str(error)
        return False

    try:
        eventually(in_force)
        yield
    finally:
        for each in made:
            cluster.delete(each)
