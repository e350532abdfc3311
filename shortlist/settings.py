"""Every setting, declared once with its default and its description."""

import os
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from shortlist.errors import BadInputError
from shortlist.scenarios import Experiment, Scenario

Objective = Literal["engagement", "clicks", "purchases", "value"]


class Settings(BaseSettings):
    """A `SHORTLIST_*` variable wins over `shortlist.toml` in the home, which wins over the default."""

    model_config = SettingsConfigDict(env_prefix="SHORTLIST_", env_ignore_empty=True, extra="forbid")

    home: Path = Field(Path("shortlist-home"), description="The folder of one service's data, versions and settings.")
    redis_url: SecretStr | None = Field(
        None, description="Keeps the live state in this Redis or Redis Cluster, and not in the home's SQLite file."
    )
    storage_url: str | None = Field(
        None, description="Keeps the archive and the versions here, such as `s3://bucket/shop`, and not in the home."
    )

    api_key: SecretStr | None = Field(None, description="The key for every call. Needed to serve beyond loopback.")
    client_key: SecretStr | None = Field(None, description="A second key, for recommend, similar, rank and events.")
    max_pending: int = Field(256, ge=1, description="Requests that may wait in one worker before it answers 503.")
    scenarios: dict[str, Scenario] = Field({}, description="Named sets of request fields, with boosts and caps.")
    experiments: dict[str, Experiment] = Field({}, description="Splits of users between scenarios.")

    objective: Objective = Field(
        "engagement",
        description="What lists aim for. `engagement` counts a purchase as four views and a cart or a like as two, "
        "`clicks` counts all events alike, `purchases` counts little else, and `value` weighs events by their `value`.",
    )
    seed: int = Field(0, ge=0, description="The same data and seed give the same model on one machine.")
    torchrun: str | None = Field(
        None, description="Trains the towers under `torchrun` with these arguments, such as `--nproc-per-node 2`."
    )
    keep_days: float | None = Field(None, gt=0, description="A rebuild drops older events. The default keeps all.")
    keep_versions: int = Field(3, ge=2, description="How many versions a rebuild leaves.")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(home: Path | None = None) -> Settings:
    """The settings of this home, or of the one that the environment names."""
    home = home or Path(os.environ.get("SHORTLIST_HOME") or Settings.model_fields["home"].default)
    file = home / "shortlist.toml"
    try:
        written = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        return Settings(**written).model_copy(update={"home": home.absolute()})
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise BadInputError(f"Wrong setting in {file} or a SHORTLIST_* variable. {faults}.") from None
    except ValueError as error:
        raise BadInputError(f"Cannot read the settings in {file} or a SHORTLIST_* variable: {error}.") from None
