"""Scenarios and experiments, as `shortlist.toml` declares them."""

from pydantic import BaseModel


class Scenario(BaseModel, extra="forbid"):
    """Named defaults for a request."""


class Experiment(BaseModel, extra="forbid"):
    """A split of users between scenarios."""
