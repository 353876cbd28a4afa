"""The queries of the shipped alerts and dashboard."""

import json
import re

import yaml

from tests.support import ROOT

FOLDER = ROOT / "deploy" / "monitoring"
ALERTS = FOLDER / "alerts.yaml"


def alerts():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def panel_queries():
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    return [target for panel in panels for target in panel["targets"]]


def uses(*, of_runs=False):
    """Each metric that a query names, with the labels that the query and its legend or annotations rely on.

    Only a controller with procedures has those `of_runs`.
    """
    texts = [(each["expr"], str(each["annotations"])) for each in alerts()]
    texts += [(each["expr"], each["legendFormat"]) for each in panel_queries()]
    for query, shown in (each for each in texts if bool(re.search("perdure_(open_)?run", each[0])) == of_runs):
        labels = set(re.findall(r"(\w+)(?:=~?|!=)\"", query)) | set(re.findall(r"(?:\$labels\.|\{\{)(\w+)", shown))
        labels |= {label for group in re.findall(r"\bby \((.*?)\)", query) for label in group.split(", ")}
        for metric in set(re.findall(r"\b(?:perdure|temporal|process)_\w+", query)):
            yield metric, labels - {"cluster", "namespace", "job", "instance"}  # Prometheus adds these
