"""The steps of `serviceexport`, and the rules that they follow."""
