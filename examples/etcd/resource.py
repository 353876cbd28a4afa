"""The Etcd resource, and the names of its parts."""

from dataclasses import dataclass

from pydantic import Field

from perdure import Column, Json, Model, Resource

GROUP = "examples.perdure.io"
CLUSTER, DATA, MEMBER = f"{GROUP}/etcd", f"{GROUP}/data", f"{GROUP}/member"
MEMBERS = ("a", "b", "c")


class Upgrades(Model):
    soak_seconds: int = Field(default=120, ge=0)
    """How long the cluster must stay healthy after each member."""
    timeout_seconds: int = Field(default=600, ge=1)
    """How long a member may take to become healthy."""


class Backups(Model):
    schedule: str | None = None
    """Five cron fields, in UTC."""
    keep: int = Field(default=7, ge=1)


class Data(Model):
    name: str = Field(default="main", pattern=r"^[a-z0-9]{1,12}$")
    """The set of volumes that clients are served from. Those of an earlier name are kept."""
    backup: str | None = None
    """The backup from which volumes of a new name are filled."""


class EtcdSpec(Model):
    image: str
    """A repository whose images have etcd and etcdctl on their PATH, and tags such as v3.4.16."""
    version: str = Field(pattern=r"^3\.[45]\.[0-9]+$")
    storage: str = "8Gi"
    """The size of each volume. It cannot be changed."""
    upgrades: Upgrades = Upgrades()
    backups: Backups = Backups()
    data: Data = Data()


class Etcd(Resource, group=GROUP, columns=[Column("Version", ".spec.version"), Column("Data", ".spec.data.name")]):
    """An etcd cluster of three members."""

    spec: EtcdSpec


def image(etcd: Etcd, version: str) -> str:
    return f"{etcd.spec.image}:v{version}"


def volume_spec(etcd: Etcd) -> Json:
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": etcd.spec.storage}}}


def data_labels(etcd: Etcd, data: Data) -> dict[str, str]:
    return {CLUSTER: etcd.metadata.name, DATA: data.name}


@dataclass(frozen=True)
class Member:
    """It has a StatefulSet of its own, so that it can have a version of its own."""

    etcd: Etcd
    data: Data
    letter: str

    @property
    def name(self) -> str:
        return f"{self.etcd.metadata.name}-{self.data.name}-{self.letter}"

    @property
    def pod(self) -> str:
        return f"{self.name}-0"

    @property
    def claim(self) -> str:
        return f"data-{self.pod}"

    @property
    def labels(self) -> dict[str, str]:
        return {**data_labels(self.etcd, self.data), MEMBER: self.letter}

    def url(self, port: int = 2379) -> str:
        return f"http://{self.pod}.{self.etcd.metadata.name}-peers.{self.etcd.metadata.namespace}.svc:{port}"

    def flags(self) -> list[str]:
        """Who it is, as both `etcd` and `etcdctl snapshot restore` are told."""
        peers = ",".join(f"{each.letter}={each.url(2380)}" for each in members_of(self.etcd, self.data))
        return [
            f"--name={self.letter}",
            "--data-dir=/data/etcd",
            f"--initial-advertise-peer-urls={self.url(2380)}",
            f"--initial-cluster={peers}",
        ]


def members_of(etcd: Etcd, data: Data) -> list[Member]:
    return [Member(etcd, data, letter) for letter in MEMBERS]
