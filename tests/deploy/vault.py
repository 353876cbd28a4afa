"""Controllers whose roles depend on their settings."""

from typing import Self

from pydantic import model_validator

from perdure import Controller, Permission, Settings, Watch, Workflow, step
from perdure.apis.builtin import CONFIG_MAP, SECRET


class VaultSettings(Settings):
    vault_url: str
    vault_namespace: str
    key_namespace: str = "keys"


class PairedSettings(VaultSettings):
    @model_validator(mode="after")
    def _secure(self) -> Self:
        assert self.vault_url.startswith("https:")
        return self


@step
async def look(ctx):
    pass


def _vault(settings):
    return Controller(
        "vault",
        CONFIG_MAP,
        Workflow("Vault", ensure=[look]),
        watches=[Watch(CONFIG_MAP, namespace=lambda settings: settings.vault_namespace)],
        permissions=[Permission(SECRET, ["get"], namespace=lambda settings: settings.key_namespace, names=["key"])],
        settings=settings,
        status=None,
    )


vault, paired = _vault(VaultSettings), _vault(PairedSettings)
