"""Runs Helm on the chart."""

import json
import os
import subprocess

import yaml

from perdure.lab import binaries
from tests.support import ROOT

CHART = ROOT / "deploy" / "chart"


class HelmError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull):
    """Without `kubeconfig` it knows no cluster, not even the user's."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
    env |= {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": os.devnull, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    command = [binaries.program("kubernetes-helm >=3.14", "helm"), *arguments, *(["--values=-"] if values else [])]
    done = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def rendered(**values):
    return list(filter(None, yaml.safe_load_all(helm("template", "perdure", CHART, "--namespace=ops", values=values))))


def only(manifests, kind):
    [found] = [each for each in manifests if each["kind"] == kind]
    return found


def container(manifests):
    [found] = only(manifests, "Deployment")["spec"]["template"]["spec"]["containers"]
    return found
