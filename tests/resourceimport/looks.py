"""What a user would look at."""

from perdure import Key, annotations_of
from perdure.apis.antrea import CLUSTER_INFO_IMPORT, CLUSTER_NETWORK_POLICY, SERVICE_IMPORT
from perdure.apis.builtin import ENDPOINTS, EVENT, SERVICE
from tests.resourceimport.objects import LEADER_NAMESPACE, MEMBER_NAMESPACE, POLICY_MARKER, SERVICE_MARKER


def imported(member):
    """The uid of every object that bears the controller's sign."""
    objects = [
        obj
        for kind in (SERVICE, SERVICE_IMPORT, ENDPOINTS, CLUSTER_NETWORK_POLICY)
        for obj in member.list(kind)
        if {SERVICE_MARKER, POLICY_MARKER} & annotations_of(obj).keys()
    ] + member.list(CLUSTER_INFO_IMPORT, MEMBER_NAMESPACE)
    return {Key.of(obj)._replace(kind=obj["kind"]): obj["metadata"]["uid"] for obj in objects}


def ports(member, namespace, name="web"):
    service = member.get(SERVICE, f"antrea-mc-{name}", namespace)
    return service and [port["port"] for port in service["spec"]["ports"]]


def reports(leader, resource_import):
    uid = resource_import["metadata"]["uid"]
    return [event for event in leader.list(EVENT, LEADER_NAMESPACE) if event["involvedObject"].get("uid") == uid]


def logged(operator, *words):
    return any(all(word in line for word in words) for line in operator.log().splitlines())
