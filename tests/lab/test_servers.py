import subprocess

import boto3
import psutil
import pytest

from perdure.apis.builtin import NAMESPACE
from perdure.lab import ApiError, LabError, environment


def test_every_server_listens_on_loopback_only(lab):
    def addresses(process):
        connections = psutil.Process(process.pid).net_connections()
        return {each.laddr.ip for each in connections if each.status == psutil.CONN_LISTEN}

    lab.remote()
    lab.aws()
    found = {name: addresses(process) for name, process in lab.processes.items() if process.running}
    assert all(found[name] for name in ("etcd", "temporal", "local-apiserver", "remote-apiserver", "aws"))
    assert set().union(*found.values()) == {"127.0.0.1"}, found


def test_the_remote_cluster_is_separate_and_comes_back_with_its_data(lab):
    remote = lab.remote()
    name = remote.namespace()
    assert lab.cluster.get(NAMESPACE, name) is None
    with pytest.raises(ApiError, match="401"):
        remote.request("GET", "/api", token=lab.cluster.token)

    remote.server.kill()
    try:
        with pytest.raises(LabError, match="remote API server did not answer"):
            remote.get(NAMESPACE, name)
    finally:
        remote.server.start()
    assert remote.get(NAMESPACE, name)


def test_a_wipe_loses_temporals_workflows(lab):
    def workflow(*arguments):
        command = [lab.bin("temporal"), "workflow", *arguments, "--workflow-id=wiped"]
        return subprocess.run(command, env=lab.env, capture_output=True, text=True)

    assert workflow("start", "--type=Any", "--task-queue=nobody").returncode == 0
    assert workflow("describe").returncode == 0
    lab.wipe_temporal()
    assert "not found" in workflow("describe").stderr


def test_a_classic_load_balancer_has_a_hosted_zone(lab):
    assert lab.aws() == lab.env["AWS_ENDPOINT_URL"]
    elb = boto3.client("elb", endpoint_url=lab.aws())
    listener = {"Protocol": "tcp", "LoadBalancerPort": 80, "InstancePort": 80}
    elb.create_load_balancer(LoadBalancerName="lab", Listeners=[listener], AvailabilityZones=["us-east-1a"])
    (balancer,) = elb.describe_load_balancers(LoadBalancerNames=["lab"])["LoadBalancerDescriptions"]
    elb.delete_load_balancer(LoadBalancerName="lab")
    assert balancer["CanonicalHostedZoneNameID"].startswith("Z")


def test_the_users_settings_are_not_inherited():
    private = ["TEMPORAL_API_KEY", "TEMPORAL_PROFILE", "PERDURE_DRY_RUN", "AWS_PROFILE", "KUBERNETES_SERVICE_HOST"]
    env = environment.inherited(dict.fromkeys(private, "x") | {"HOME": "/home/a", "NO_PROXY": "example.com"})
    direct = "example.com,127.0.0.1,localhost"
    assert env == {"HOME": "/home/a", "NO_PROXY": direct, "no_proxy": direct}


def test_the_users_temporal_profile_is_not_read(lab, tmp_path):
    (tmp_path / "temporalio").mkdir()
    (tmp_path / "temporalio" / "temporal.toml").write_text('[profile.default]\nnamespace = "production"\n')
    listing = lab.spawn("profile", [lab.bin("temporal"), "workflow", "count"], {"XDG_CONFIG_HOME": tmp_path})
    assert listing.wait() == 0, listing.log()
