"""One provider for each account: the deployments that share an address, a key and their other settings."""

import json
import re
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from routingplane.core.errors import Invalid
from rules.catalog.presets import Preset
from rules.engine.document import MAX_RETRIES, Provider
from rules.engine.vocabulary import SYSTEM_PROVIDER
from rules.files.importers.litellm import addresses
from rules.files.importers.litellm.config import VARIABLE, Config, Value
from rules.files.importers.litellm.deployments import Deployment
from rules.files.importers.litellm.ids import Ids
from rules.files.importers.litellm.vendors import KEY_VARIABLES, preset_for
from rules.files.policy_file import read_part

# For each `auth`: the settings that hold the cloud's credentials, and what takes their place.
_CREDENTIALS = {
    "aws": (
        ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_profile_name", "aws_role_name"),
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or a role",
    ),
    "google": (("vertex_credentials",), "GOOGLE_APPLICATION_CREDENTIALS or a service account"),
    "azure": (
        ("azure_ad_token", "azure_ad_token_provider", "tenant_id", "client_id", "client_secret"),
        "AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or a managed identity",
    ),
}
SETTINGS = {"api_key", "num_retries", "max_retries", "extra_headers", "headers", "organization", "drop_params"}
SETTINGS |= {"additional_drop_params", *addresses.SETTINGS}
SETTINGS |= {name for names, _ in _CREDENTIALS.values() for name in names}


class Providers:
    def __init__(self, config: Config, deployments: list[Deployment]) -> None:
        self._config, self._notes = config, config.notes
        self._ids = Ids({SYSTEM_PROVIDER})
        self._made: dict[str, Provider] = {}
        self._stand_ins: dict[tuple[str, str], str] = {}
        self._variables = {self._variable(each, preset_for(each.vendor, each.model)) for each in deployments}
        self._entra = config.setting("enable_azure_ad_token_refresh").raw is not None

    def made(self) -> list[Provider]:
        return list(self._made.values())

    def of(self, deployment: Deployment) -> Provider:
        preset, settings = preset_for(deployment.vendor, deployment.model), deployment.settings
        address, auth = addresses.address_of(deployment, preset, self._config), self._auth(deployment, preset)
        fields: dict[str, Any] = {"base_url": address.url, "protocol": list(address.protocols)}
        fields |= {"headers": self._headers(deployment), "drop": settings.get("additional_drop_params", [])}
        if auth == "key":
            fields["api_key_env"] = self._key(deployment, preset, address.url)
        elif auth != "aws" or address.region:
            fields |= {"auth": auth, "region": address.region if auth == "aws" else ""}
        if retries := self._config.resolved(settings.get("num_retries", settings.get("max_retries"))):
            fields["retries"] = min(int(retries), MAX_RETRIES) if retries.isdecimal() else retries
        identity = json.dumps([deployment.vendor, fields, address.url or settings.get("api_base")])
        if identity not in self._made:
            self._made[identity] = read_part(fields | {"id": self._ids.new(deployment.vendor)}, Provider)
            if address.missing:
                sentence = f"The gateway cannot call the provider {{}} until it has an address: {address.missing}."
                self._notes.add(sentence, self._made[identity].id)
        return self._made[identity]

    def _auth(self, deployment: Deployment, preset: Preset | None) -> str:
        settings = deployment.settings
        if not preset or ("api_key" in settings and preset.auth != "google"):
            return "key"
        by_entra = preset.seller == "azure" and (self._entra or settings.keys() & set(_CREDENTIALS["azure"][0]))
        if (auth := "azure" if by_entra else preset.auth) != "key":
            self._notes.add(
                f"The server's own {auth} credentials are used for {{}}, and none was copied from the file. "
                f"Install routingplane[{auth}], and give the server {_CREDENTIALS[auth][1]}.",
                deployment.name,
            )
        return auth

    def _variable(self, deployment: Deployment, preset: Preset | None) -> str:
        """The variable from which LiteLLM takes the key. Empty if the key is written in the file."""
        if "api_key" in deployment.settings:
            written = str(deployment.settings["api_key"])
            return written.removeprefix(VARIABLE) if re.fullmatch(rf"{VARIABLE}\w{{1,200}}", written) else ""
        usual = (preset and preset.key_variable) or re.sub(r"\W", "_", f"{deployment.vendor.upper()}_API_KEY")
        known = KEY_VARIABLES.get(preset.id, ()) if preset else ()
        return next((name for name in (*known, usual) if name in self._config.environment), usual)

    def _key(self, deployment: Deployment, preset: Preset | None, url: str) -> str:
        variable, written = self._variable(deployment, preset), str(deployment.settings.get("api_key", ""))
        at_vendor = _is_at_vendor(preset, url)
        if not written and not at_vendor:
            if not preset or preset.key_variable:
                self._notes.add(f"No key is sent for {{}}. If it needs {variable}, set api_key_env.", deployment.name)
                return ""
            return variable if variable in self._config.environment else ""
        if _may_hold_a_key(variable):
            return variable
        if (account := (deployment.vendor, written)) not in self._stand_ins:
            self._stand_ins[account] = self._new_variable(deployment.vendor, elsewhere=not at_vendor)
        why = f"is in {variable}, whose name lacks API_KEY" if variable else "was not copied"
        sentence = f"The api_key of {{}} {why}. Put it in the variable {self._stand_ins[account]}."
        self._notes.add(sentence, deployment.name)
        return self._stand_ins[account]

    def _new_variable(self, vendor: str, *, elsewhere: bool) -> str:
        """Never one that may already hold another account's key, which would then be sent to this provider."""
        stem = re.sub(r"\W", "_", vendor.upper()) + ("_CUSTOM" if elsewhere else "")
        names = (f"{stem}_{number}_API_KEY" if number > 1 else f"{stem}_API_KEY" for number in count(1))
        name = next(each for each in names if each not in self._variables and each not in self._config.environment)
        self._variables.add(name)
        return name

    def _headers(self, deployment: Deployment) -> dict[str, str]:
        settings = Value(deployment.settings, deployment.place)
        given = settings.get("headers").mapping() | settings.get("extra_headers").mapping()
        if organization := self._config.resolved(deployment.settings.get("organization")):
            given["openai-organization"] = organization
        kept = {}
        for name, value in given.items():
            if (
                isinstance(value, str)
                and not value.startswith((VARIABLE, "Bearer "))
                and _allows(headers={name: value})
            ):
                kept[name.lower()] = value
            else:
                self._notes.add(f"The header {name} of {{}} was not copied: it may be a secret.", deployment.name)
        return kept


def _is_at_vendor(preset: Preset | None, url: str) -> bool:
    """Whether the vendor's usual key may go to this address without the file having said so."""
    if not preset or not preset.key_variable:
        return False
    return preset.seller == "azure" or not url or urlsplit(url).hostname == urlsplit(preset.address).hostname


def _may_hold_a_key(variable: str) -> bool:
    return bool(variable) and _allows(api_key_env=variable)


def _allows(**fields: Any) -> bool:
    try:
        read_part({"id": "any", **fields}, Provider)
    except Invalid:
        return False
    return True
