"""What each controller watches, and which objects an event wakes."""
