"""From a watch's event to a signal for the workflow that it concerns."""
