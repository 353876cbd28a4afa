"""The operator process: it turns events into wakes, runs the workers, and watches over both."""
