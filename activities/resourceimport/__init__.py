"""The steps of `resourceimport`, and the rules that they follow."""
