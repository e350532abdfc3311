"""Scenarios and experiments, as `shortlist.toml` declares them."""

from bisect import bisect
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, PositiveInt

from shortlist.conditions import parse_filter
from shortlist.errors import BadInputError
from shortlist.lists import Context, Filter, Ids, K, Share


def well_formed(written: Filter) -> Filter:
    try:
        parse_filter(written)
    except BadInputError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return written


WrittenFilter = Annotated[Filter, AfterValidator(well_formed)]
Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Boost(BaseModel, extra="forbid"):
    filter: WrittenFilter = Field(description="The items to boost.")
    factor: Factor = Field(description="Multiplies their odds. A factor under 1 buries them.")


class Scenario(BaseModel, extra="forbid"):
    """Named defaults for a request, and the rules that only a scenario can set."""

    k: K = 10
    repeats: bool | None = None
    personalize: bool = True
    diversity: Share = 0
    explain: bool = False
    attributes: bool = False
    record_impressions: bool = False
    context: Context = Field({}, description="The request's own context is laid over this.")
    exclude: Ids = Field([], description="Left out as well as the request's own.")
    filter: WrittenFilter | None = Field(None, description="Holds as well as the request's own.")
    boosts: list[Boost] = Field([], description="Items to lift or to bury.")
    caps: dict[str, PositiveInt] = Field({}, description="The most items on a page with one value of an attribute.")
    explore: Share = Field(0, description="The share of slots for items that have hardly been shown.")


class Arm(BaseModel, extra="forbid"):
    scenario: str | None = Field(None, description="Serves this scenario in place of the request's.")
    trending: bool = Field(False, description="Serves plain trending, as a control.")
    weight: Factor = Field(1, description="The arm's share of users, relative to the other arms.")


class Experiment(BaseModel, extra="forbid"):
    """A split of users between arms. The first arm is the one that the others are compared with."""

    scenario: str | None = Field(None, description="Takes the requests that name this scenario, or else name none.")
    arms: dict[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")], Arm] = Field(min_length=2)
    goal: list[str] = Field([], description="The event types that count as converting. By default all do.")
    min_users: PositiveInt = Field(1000, description="There is no verdict until each arm has this many users.")

    def arm_of(self, name: str, user_id: str) -> str:
        """The hash includes the experiment's name, so that each experiment splits users afresh."""
        digest = blake2b(f"{name}\n{user_id}".encode(), digest_size=6).digest()
        bounds = list(accumulate(arm.weight for arm in self.arms.values()))
        return list(self.arms)[bisect(bounds, int.from_bytes(digest) / 2**48 * bounds[-1])]
