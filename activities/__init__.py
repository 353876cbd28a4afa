"""Each controller's steps, and the pure functions that say what should exist."""
