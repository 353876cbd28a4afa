"""Each controller's workflow: its ensure and delete steps, in order."""
