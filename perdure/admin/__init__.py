"""What the commands do that look at, or act on, a running operator from outside."""
