"""What one running operator shows: in Temporal's UI, to Prometheus, to an OTLP receiver and in its log."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from temporalio.api.sdk.v1 import WorkflowMetadata

from perdure.durable import names
from perdure.programs.network import Ports
from perdure.testing import eventually
from tests.support import metrics_at
from tests.support.rig import Rig
from tests.telemetry import monitoring, receivers


@pytest.fixture(scope="module")
def rig(lab):
    with receivers.over_http() as received, closing(Ports()) as ports, Rig(lab) as rig:
        rig.received, rig.metrics = received, f"127.0.0.1:{ports.reserve()}"
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": received.url,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_METRIC_EXPORT_INTERVAL": "1000",
        }
        rig.operator = rig.start("--metrics-bind-address", rig.metrics, "--log-format=json", env=env)
        yield rig


def scrape(rig):
    return list(text_string_to_metric_families(metrics_at(rig.metrics)))


def value(rig, name, **labels):
    samples = [sample for family in scrape(rig) for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def details(rig, name):
    query = "__temporal_workflow_metadata"
    return rig.temporal(name, lambda handle: handle.query(query, result_type=WorkflowMetadata)).current_details


def logged(rig):
    return [json.loads(line) for line in rig.operator.log().split("\n")[:-1]]


def test_one_edit_is_one_connected_trace(rig):
    # With nothing published, no second pass follows the creation. So the edit has a pass to itself, early in the run.
    rig.settle("traced", data={"a": "1"})
    rig.idle("traced")
    rig.settle("traced", data={"a": "2"}, publish="two")
    (line,) = [each for each in logged(rig) if each["message"] == "publish traced"]
    edit = f"ConfigMap {rig.namespace}/traced"

    def connected():
        spans = {span.span_id: span for span in rig.received.spans if span.trace_id.hex() == line["trace_id"]}
        (root,) = [span for span in spans.values() if span.parent_span_id not in spans] or [None]
        children = defaultdict(list)
        for span in spans.values():
            children[spans[span.parent_span_id].name if span is not root else ""].append(span.name)
        assert children[""] == ["reconcile widget"]
        assert not root.parent_span_id
        assert f"Widget {rig.namespace}/traced was changed" in receivers.attributes(root)["perdure.causes"]
        assert sorted(children[root.name]) == ["config", "plan", "publish", "report", "update"]
        assert any(name.endswith(edit) for name in children["config"]), children
        assert "publish traced" in children["publish"]
        return True

    def arrived():
        try:
            return connected()
        except ValueError:  # several spans still lack their parents
            return False

    eventually(arrived)


def test_a_replay_repeats_no_span(rig):
    rig.settle("replayed", data={"a": "1"})
    rig.idle("replayed")
    title = f"Widget {rig.namespace}/replayed"

    def steps():
        return [span.name for span in rig.received.spans if receivers.attributes(span).get("perdure.object") == title]

    eventually(lambda: "report" in steps())
    rig.operator.stop()
    before = steps()
    rig.operator.start()
    eventually(lambda: rig.operator.probe("readyz")[0] == 200, 60)
    assert rig.state("replayed").number  # a new worker can only answer by replaying
    rig.settle("later", data={"a": "1"})
    eventually(lambda: any("/later" in span.name for span in rig.received.spans))
    assert steps() == before


def test_a_failing_step_shows_its_cause_and_counts_towards_convergence(rig):
    converged = value(rig, "perdure_convergence_seconds_sum")
    rig.break_outside("stuck", "[down](x) *now*")
    rig.apply("stuck", publish="text")
    # A second attempt is announced at once, and the echo of the first pass can still replace that retry.
    eventually(lambda: rig.attempt("stuck") >= 3)

    shown = details(rig, "stuck")
    assert "/stuck** is **Retrying**" in shown
    assert "\\/" not in shown  # the UI would show this escape
    (retry,) = rig.run("stuck").raw_description.pending_activities
    assert (retry.last_failure.message, retry.last_failure.stack_trace) == ("[down](x) *now*", "")
    assert r"**Last error** in the step `publish`: \[down\]\(x\) \*now\*" in shown
    assert rig.run("stuck").typed_search_attributes[names.PHASE] == "Retrying"
    labels = [json.loads(each.user_metadata.summary.data or "null") for each in rig.history("stuck").events]
    assert r"\[down\](x) \*now\*" in labels
    eventually(lambda: value(rig, "perdure_objects", phase="Retrying", deleting="false") == 1)
    eventually(lambda: any(span.status.message == "[down](x) *now*" for span in rig.received.spans))

    rig.mend_outside("stuck")
    eventually(lambda: rig.ready("stuck"))
    # Temporal waited a second before the second attempt.
    eventually(lambda: value(rig, "perdure_convergence_seconds_sum") - converged >= 1)


def test_a_run_that_has_continued_as_new_still_says_where_its_object_stands(rig):
    rig.settle("old", publish="0")
    first = rig.run("old").raw_info.first_run_id
    edits = 0
    while rig.idle("old")[0] == first:
        rig.settle("old", publish=str(edits := edits + 1))
    assert rig.phase("old") == rig.run("old").typed_search_attributes[names.PHASE] == "Ready"
    shown = details(rig, "old")
    # Temporal gives a static summary only to the first run, so the details begin with it.
    began = rig.temporal("old", lambda handle: rig._client.get_workflow_handle(handle.id, run_id=first).describe())
    assert shown.startswith(f"**{rig.temporal('old', lambda _: began.static_summary())}** is **Ready**")
    assert "- publish old" in shown


def test_every_metric_and_label_of_the_alerts_and_the_dashboard_is_exported(rig):
    rig.break_outside("measured")
    rig.apply("measured", data={"a": "1"}, publish="text")
    eventually(lambda: rig.phase("measured") == "Retrying")
    rig.mend_outside("measured")
    queue = names.task_queue("widget", rig.namespace)
    # Without its input, the workflow's first task fails.
    rig.temporal("broken", lambda handle: rig._client.start_workflow("Widget", id=handle.id, task_queue=queue))

    def exported():
        found = {sample.name: sample.labels.keys() for family in scrape(rig) for sample in family.samples}
        for metric, labels in monitoring.uses():
            assert metric in found
            assert labels <= found[metric], metric
        return True

    try:
        eventually(exported)
    finally:
        rig.temporal("broken", lambda handle: handle.terminate())
    wanted = {"perdure_passes", "perdure_step_duration", "perdure_objects", "temporal_request_latency"}
    eventually(lambda: wanted <= rig.received.metrics.keys())


def test_scrapes_at_the_same_time_are_each_whole(rig):
    eventually(lambda: value(rig, "temporal_request_total"))
    with ThreadPoolExecutor(6) as pool:
        for families in pool.map(lambda _: [family.name for family in scrape(rig)], range(12)):
            assert families.count("temporal_request") == families.count("perdure_temporal_up") == 1


def test_the_log_stays_json_and_brief_while_temporal_is_away(rig):
    rig.settle("steady", data={"a": "1"})
    earlier = len(logged(rig))
    rig.lab.temporal.kill()
    try:
        eventually(lambda: value(rig, "perdure_temporal_up") == 0)
    finally:
        rig.lab.temporal.start()
    rig.settle("steady", data={"a": "2"})
    messages = [line["message"] for line in logged(rig)[earlier:]]
    assert any("waiting for it" in each for each in messages)
    assert not [each for each in messages if "retried" in each]
