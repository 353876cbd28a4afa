"""The alerts and the dashboard, as Prometheus's own promtool reads them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.telemetry.monitoring import ALERTS, alerts, panel_queries

OBJECTS = 'perdure_objects{controller="sesame",phase="%s",deleting="%s",instance="a"}'
WAITS = 'temporal_workflow_task_schedule_to_start_latency_seconds_bucket{le="%s",instance="a"}'
FAILED = 'temporal_workflow_task_execution_failed_total{instance="a"}'
RUNS = 'perdure_runs_total{controller="mills",procedure="grind",outcome="%s",instance="a"}'
OPEN = 'perdure_open_runs{controller="mills",procedure="grind",state="%s",instance="a"}'
FIRING = 'count by (alertname) (ALERTS{alertstate="firing"})'

# An hour of two replicas, of which one is unwell. One workflow task failed once, and some objects wait.
CALM = {
    'perdure_temporal_up{instance="a"}': "1x60",
    'perdure_temporal_up{instance="b"}': "0x60",
    'perdure_leader{instance="a"}': "1x60",
    'perdure_leader{instance="b"}': "0x60",
    'perdure_watch_up{instance="a"}': "1x60",
    'perdure_watch_up{instance="b"}': "0x60",
    'perdure_queue_depth{instance="a"}': "5000x5 0x55",
    OBJECTS % ("Ready", "false"): "9x60",
    OBJECTS % ("Waiting", "false"): "2x60",
    OBJECTS % ("Deleting", "true"): "1x60",
    OBJECTS % ("Retrying", "false"): "0x55 3x5",
    WAITS % "1": "0+10x60",
    WAITS % "30": "0+10x60",
    WAITS % "+Inf": "0+10x60",
    FAILED: "_x45 1x15",
    RUNS % "failed": "0x60",
    RUNS % "aborted": "_x30 1x30",
    RUNS % "succeeded": "0+1x60",
    OPEN % "AwaitingApproval": "1x60",
    OPEN % "Retrying": "0x50 1x10",
}
TROUBLES = {
    "PerdureAbsent": {'perdure_temporal_up{instance="a"}': "1x10", 'perdure_temporal_up{instance="b"}': "1x10"},
    "PerdureTemporalUnreachable": {'perdure_temporal_up{instance="a"}': "0x60"},
    "PerdureNoLeader": {'perdure_leader{instance="a"}': "0x60"},
    "PerdureWorkflowTasksFailing": {FAILED: "_x30 1x10 2x10 3x10"},
    "PerdureWatchDown": {'perdure_watch_up{instance="a"}': "0x60"},
    "PerdureObjectsFailing": {OBJECTS % ("Retrying", "false"): "1x60"},
    "PerdureObjectsStalled": {OBJECTS % ("Stalled", "false"): "1x60"},
    "PerdureDeletionStuck": {
        OBJECTS % ("Retrying", "true"): "1x45 0x15",
        OBJECTS % ("Suspended", "true"): "0x45 1x15",
    },
    "PerdureRunFailed": {RUNS % "failed": "0x58 1x1"},
    "PerdureRunStuck": {OPEN % "Retrying": "1x45 0x15", OPEN % "Stalled": "0x45 1x15"},
    "PerdureBacklog": {'perdure_queue_depth{instance="a"}': "5000x60"},
    "PerdureWorkersSlow": {WAITS % "1": "0x60"},
}


@pytest.fixture
def promtool(tmp_path):
    program = shutil.which("promtool") or shutil.which(Path(sys.executable).with_name("promtool"))
    if not program:
        pytest.skip("promtool is not installed; .ci/run fetches it")

    def run(command, document):
        path = tmp_path / "input.yaml"
        path.write_text(yaml.safe_dump(document))
        done = subprocess.run([program, command, "rules", path], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def case(series, query, expected):
    return {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": re.sub(r"(?<!\S)(\d+)x", r"\1+0x", values)} for name, values in series.items()
        ],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": "60m",
                "exp_samples": [{"labels": labels, "value": value} for labels, value in expected.items()],
            }
        ],
    }


def firing(series, *names):
    return case(series, FIRING, {f'{{alertname="{name}"}}': 1 for name in names})


def labelled(series, label, value=None):
    """Without a value, each replica gets its own."""
    return {
        re.sub(r'instance="(\w)"', lambda found: f'{found[0]},{label}="{value or found[1]}"', name): values
        for name, values in series.items()
    }


@pytest.mark.parametrize("label", ["pod", "node", "anything"])
def test_each_alert_fires_for_its_own_trouble_and_no_other(promtool, label):
    assert TROUBLES.keys() == {rule["alert"] for rule in alerts()}
    cases = [firing(labelled(CALM | trouble, label), name) for name, trouble in TROUBLES.items()]
    promtool("test", {"rule_files": [str(ALERTS)], "tests": [firing(labelled(CALM, label)), *cases]})


@pytest.mark.parametrize("label", ["cluster", "namespace", "job"])
def test_installs_that_share_a_prometheus_are_told_apart(promtool, label):
    def beside_a_calm_one(name):
        series = labelled(CALM, label, "calm") | labelled(CALM | TROUBLES[name], label, "unwell")
        query = FIRING.replace("alertname", f"alertname, {label}")
        return case(series, query, {f'{{alertname="{name}",{label}="unwell"}}': 1})

    # Both replicas of both installs send wakes, so each reports all of its nine objects.
    ready = {(OBJECTS % ("Ready", "false")).replace('"a"', f'"{replica}"'): "9x60" for replica in "ab"}
    series = labelled(labelled(ready, label, "one") | labelled(ready, label, "two"), "node")
    (panel,) = [each["expr"] for each in panel_queries() if 'phase="Ready"' in each["expr"]]
    counted = case(series, re.sub(r"\$(job|controller)", ".*", panel), {"{}": 18})
    cases = [beside_a_calm_one(name) for name in TROUBLES if name != "PerdureAbsent"]
    promtool("test", {"rule_files": [str(ALERTS)], "tests": [*cases, counted]})


def test_a_failed_run_counts_before_the_first_scrape_and_after_a_restart(promtool):
    cases = [firing(CALM | {RUNS % "failed": values}, "PerdureRunFailed") for values in ("_x60 1", "1x20 0x20 1x20")]
    cases += [firing(CALM | {RUNS % "failed": values}) for values in ("3x60", "_x30 0x30", "3x30 0x30")]
    promtool("test", {"rule_files": [str(ALERTS)], "tests": cases})


def test_the_alerts_and_the_dashboards_queries_are_valid(promtool):
    queries = [each["expr"].replace("$__rate_interval", "5m") for each in panel_queries()]
    panels = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(queries)]
    promtool("check", {"groups": [{"name": "all", "rules": [*alerts(), *panels]}]})
