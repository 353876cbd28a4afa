"""What each controller's recorded histories must show between them."""

FEATURES = {
    "retry": lambda event: event.get("activityTaskStartedEventAttributes", {}).get("attempt", 1) > 1,
    "cancellation": lambda event: "activityTaskCancelRequestedEventAttributes" in event,
    "timer": lambda event: "timerFiredEventAttributes" in event,
    "continue-as-new": lambda event: "workflowExecutionContinuedAsNewEventAttributes" in event,
    "continuation": lambda event: "continuedExecutionRunId" in event.get("workflowExecutionStartedEventAttributes", {}),
    "deletion": lambda event: "workflowExecutionCompletedEventAttributes" in event,
}


def features(events):
    return {name for name, shows in FEATURES.items() if any(map(shows, events))}
