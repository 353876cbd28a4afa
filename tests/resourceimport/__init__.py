"""Makes this folder a package, so that its modules can share an operator through `scope="package"`."""
