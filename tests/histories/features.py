"""What each controller's recorded histories must show between them, and what those of procedures must."""

FEATURES = {
    "retry": lambda event: event.get("activityTaskStartedEventAttributes", {}).get("attempt", 1) > 1,
    "cancellation": lambda event: "activityTaskCancelRequestedEventAttributes" in event,
    "timer": lambda event: "timerFiredEventAttributes" in event,
    "continue-as-new": lambda event: "workflowExecutionContinuedAsNewEventAttributes" in event,
    "continuation": lambda event: "continuedExecutionRunId" in event.get("workflowExecutionStartedEventAttributes", {}),
    "deletion": lambda event: "workflowExecutionCompletedEventAttributes" in event,
}


def _activity(event):
    return event.get("activityTaskScheduledEventAttributes", {})


def _has(attributes):
    return lambda event: f"{attributes}EventAttributes" in event


RUN_FEATURES = {
    "success": _has("workflowExecutionCompleted"),
    "rollback": _has("workflowExecutionFailed"),
    "undo": lambda event: _activity(event).get("activityType", {}).get("name", "").startswith("undo "),
    "wait": lambda event: _activity(event).get("activityId", "").startswith("wait-"),
    "failed action": _has("activityTaskFailed"),
    "delegation": _has("childWorkflowExecutionCompleted"),
    "continue-as-new": FEATURES["continue-as-new"],
    "continuation": FEATURES["continuation"],
}
OWNER_FEATURES = {
    "keep-run": lambda event: event.get("workflowExecutionSignaledEventAttributes", {}).get("signalName") == "keep-run",
    "deletion": FEATURES["deletion"],
}
"""Of the workflow of an object that has runs."""
THRIFT_FEATURES = {
    "update": _has("workflowExecutionUpdateAccepted"),
    "repeated check": lambda event: _activity(event).get("activityId", "").startswith("checks-"),
    "one go": lambda event: "userMetadata" in event and _activity(event).get("activityType") == {"name": "publish"},
    "cancellation": FEATURES["cancellation"],
}
"""Of a workflow that saves actions in every way that it can."""


def features(events, known=FEATURES):
    return {name for name, shows in known.items() if any(map(shows, events))}


def is_open(events):
    return not features(events, RUN_FEATURES) & {"success", "rollback", "continue-as-new"}
