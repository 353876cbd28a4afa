"""All that an author declares a controller with. It reaches a server only through `Access`."""
