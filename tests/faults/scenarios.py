"""The bundled controllers' scenarios."""

from importlib import import_module
from types import SimpleNamespace

CONTROLLERS = ("sesame", "globalservice", "serviceexport", "resourceimport", "apischeme")


def scenario_of(controller):
    module = import_module(f"tests.{controller}.scenario")
    if controller != "apischeme":
        return module
    # A frequent check of the DNS would make up for a lost wake, and so hide it.
    slow = {"prepare": lambda lab: [*module.prepare(lab), "--dns-check-interval=10m"]}
    return SimpleNamespace(**vars(module) | slow)
