"""The Tenant and App example, under exactly the roles that `perdure rbac` prints."""

import subprocess
import sys

import yaml

from perdure import dig
from perdure.apis.builtin import CONFIG_MAP, DEPLOYMENT, JOB, NAMESPACE, ROLE_BINDING, SECRET, SERVICE
from perdure.objects.fields import condition_of, timestamp
from perdure.testing import Kit, eventually
from tests.examples.shipped import EXAMPLES, TENANTS
from tests.support import ROOT
from tests.support.confined import account

FILE = EXAMPLES / "tenants/acme.yaml"


def test_an_app_lives_through_a_failed_migration_and_outlasts_its_tenants_deletion(lab, cluster, tmp_path):
    tenant, settings, app = yaml.safe_load_all(FILE.read_text())
    flags = [f"--accounts={tmp_path}", "--cluster-id=tenants"]

    def perdure(*arguments):
        command = [sys.executable, "-m", "perdure", *arguments, f"--controllers={TENANTS}", *flags]
        done = subprocess.run(command, env=lab.env, cwd=ROOT, capture_output=True, text=True)
        return done.stdout + done.stderr

    def template():
        return cluster.get(DEPLOYMENT, "shop", "acme")["spec"]["template"]

    def says(obj, words):
        return eventually(lambda: words in str(condition_of(cluster.get(obj), "Ready").get("message")), 60)

    with account(cluster, f"--controllers={TENANTS}") as granted, Kit(lab) as kit:
        kit.run(TENANTS, *flags, env={"KUBECONFIG": granted.kubeconfig()})
        shown = perdure("diff", "-f", FILE)
        assert all(each in shown for each in ("RoleBinding acme/editors", "Job acme/shop-1.0", "Service acme/shop")), (
            shown
        )

        assert kit.ready(cluster.apply(tenant))["status"]["accountId"] == "tenant-acme"
        assert cluster.get(ROLE_BINDING, "editors", "acme")
        says(cluster.apply(app), "ConfigMap acme/settings (spec.config) does not exist")
        assert "ConfigMap acme/settings" in perdure("explain", "app/shop", "-n", "acme")
        cluster.apply(settings)
        assert kit.ready(app)["status"]["readyReplicas"] == 1
        password, before = cluster.get(SECRET, "shop", "acme")["data"]["PASSWORD"], template()
        cluster.patch(CONFIG_MAP, "settings", "acme", {"data": {"GREETING": "Hi"}})
        running = eventually(lambda: template() != before and template())

        cluster.apply({**app, "spec": {**app["spec"], "version": "2.0"}})
        eventually(lambda: cluster.get(JOB, "shop-2.0", "acme"))
        ends = [
            {"type": name, "status": "True", "reason": "BackoffLimitExceeded"} for name in ("FailureTarget", "Failed")
        ]
        cluster.patch_status(JOB, "shop-2.0", "acme", {"conditions": ends, "failed": 1, "startTime": timestamp()})
        says(app, "has failed")
        cluster.delete(SERVICE, "shop", "acme")
        cluster.delete(DEPLOYMENT, "shop", "acme")
        eventually(lambda: cluster.get(SERVICE, "shop", "acme") and cluster.get(DEPLOYMENT, "shop", "acme"))
        eventually(lambda: dig(cluster.get(app), "status", "readyReplicas") == 0)
        assert template() == running

        path = cluster.path(cluster.kind_of(tenant), "acme")
        cluster.request("DELETE", path, {"propagationPolicy": "Foreground"})
        says(tenant, "is used by App acme/shop")
        cluster.delete(JOB, "shop-2.0", "acme")
        kit.ready(app)
        assert template()["spec"]["containers"][0]["image"].endswith(":2.0")
        assert cluster.get(SECRET, "shop", "acme")["data"]["PASSWORD"] == password

        cluster.delete(app)
        eventually(lambda: cluster.get(tenant) is None, 90)
        assert (cluster.get(NAMESPACE, "acme"), list(tmp_path.iterdir())) == (None, [])
