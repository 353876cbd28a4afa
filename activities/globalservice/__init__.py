"""The steps of `globalservice`, and the rules that they follow."""
