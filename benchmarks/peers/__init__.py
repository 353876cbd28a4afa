"""Other ways to do the least of `globalservice`'s work, to compare Perdure with."""
