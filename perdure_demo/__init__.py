"""`perdure demo`, and what each bundled controller needs in a lab. The library finds both by entry points."""
