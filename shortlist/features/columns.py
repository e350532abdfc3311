"""The name and the place of each feature of a candidate, by group."""

import numpy as np

from shortlist.features.evidence import LINK_COLUMNS, OWN_COLUMNS, PAIR_COLUMNS, SHOWN_COLUMNS
from shortlist.features.live import BRIEF, HALF_LIFE_NAMES

RARITIES, PROFILES = ("common", "usual", "rare"), ("last", "recent", "all")

# A feature with a scale is heavy-tailed and never negative, and becomes about log₂(1 + scale × value).
GROUPS: dict[str, dict[str, float]] = {
    "tower": {"tower": 0, "tower_gap": 0, "tower_rank": 1, "tower_norm": 0},
    "likeness": dict.fromkeys(("like_last", "like_second", "like_best", "like_recent"), 0),
    "taste": dict.fromkeys(("taste_all", "taste_recent", "taste_angle"), 0),
    "links": dict.fromkeys(LINK_COLUMNS, 300) | {"links_count": 1},
    "pairs": dict.fromkeys(PAIR_COLUMNS, 2000),
    "own": dict.fromkeys((f"own_{name}" for name in OWN_COLUMNS), 10),
    "shown": dict.fromkeys((f"shown_{name}" for name in SHOWN_COLUMNS), 1),
    "rhythm": {
        "own_interval": 1,
        "own_due": 10,
        "own_rate": 100,
        "return_share": 0,
        "return_count": 10,
        "return_days": 0,
        "basket_share": 100,
    },
    "stage": {"latest": 3, "depth": 0, "lateness": 0, "lateness_recent": 0, "lateness_last": 0},
    "counts": {f"count_{name}": 1 for name in HALF_LIFE_NAMES}
    | {"trend": 1e6, "age": 1, "idle": 1, "age_at_visit": 30},
    "showings": {
        f"{kind}_{name}": scale for kind, scale in (("showings", 1), ("rate", 100)) for name in HALF_LIFE_NAMES[:5]
    },
    "context": {f"context_{token}_{speed}": 30 for token in ("session", 1, 2) for speed in HALF_LIFE_NAMES[:BRIEF]},
    "tokens": {f"tokens_{rarity}_{profile}": 100 for rarity in RARITIES for profile in PROFILES} | {"tokens_missed": 0},
    "content": dict.fromkeys(
        ("number_1", "number_1_gap", "number_2", "number_2_gap", "vector_last", "vector_recent"), 0
    ),
}
NAMES = tuple(name for group in GROUPS.values() for name in group)
SCALES = np.array([scale for group in GROUPS.values() for scale in group.values()], np.float32)
TOWER, LIKENESS, TASTE, LINKS, PAIRS, OWN, SHOWN, RHYTHM, STAGE, COUNTS, SHOWINGS, CONTEXT, TOKENS, CONTENT = (
    NAMES.index(next(iter(group))) for group in GROUPS.values()
)
WIDTH = len(NAMES)
NEEDS_TIMES = {
    *(f"count_{name}" for name in HALF_LIFE_NAMES[:-1]), *GROUPS["pairs"], *GROUPS["showings"], "trend", "age", "idle",
    "age_at_visit", "own_7d", "own_60d", "own_last_age", "own_second_age", "own_first_age", "own_interval", "own_due",
    "return_days", *GROUPS["context"], "own_same_hour", "own_same_weekday", "shown_just_now", "shown_today",
    "shown_last_age",
}  # fmt: skip
