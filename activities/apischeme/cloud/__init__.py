"""Load balancers and DNS on AWS and GCP, behind one blocking interface. Importing this loads no cloud SDK."""

from .connector import Connector
from .errors import BadConfiguration, ChangedMeanwhile, CloudError, NeedsPerson, NoLongerWanted, Passing, ZoneGone
from .interface import Cloud, StillWanted
from .platform import SECRET_NAMESPACE, Platform, needs_install_config, platform_of
from .values import Balancer, NoBalancer, Record, Records, Survey, Zone, normalise, status_targets

__all__ = [
    "SECRET_NAMESPACE",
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
    "Records",
    "StillWanted",
    "Survey",
    "Zone",
    "ZoneGone",
    "needs_install_config",
    "normalise",
    "platform_of",
    "status_targets",
]
