"""Load balancers and DNS on AWS and GCP, behind one blocking interface. Importing this loads no cloud SDK."""

from .connector import Connector
from .errors import (
    BadConfiguration,
    ChangedMeanwhile,
    CloudError,
    NeedsPerson,
    NoLongerWanted,
    Passing,
    Unanswered,
    ZoneGone,
)
from .interface import Cloud
from .platform import SECRET_NAMES, SECRET_NAMESPACE, Platform, needs_install_config, platform_of
from .values import AtName, Balancer, NoBalancer, Record, Zone, status_targets

__all__ = [
    "SECRET_NAMES",
    "SECRET_NAMESPACE",
    "AtName",
    "BadConfiguration",
    "Balancer",
    "ChangedMeanwhile",
    "Cloud",
    "CloudError",
    "Connector",
    "NeedsPerson",
    "NoBalancer",
    "NoLongerWanted",
    "Passing",
    "Platform",
    "Record",
    "Unanswered",
    "Zone",
    "ZoneGone",
    "needs_install_config",
    "platform_of",
    "status_targets",
]
