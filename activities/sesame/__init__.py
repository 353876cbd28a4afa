"""The steps of `sesame`, and the rules that they follow."""
