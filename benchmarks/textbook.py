"""A home's model served the textbook way: a plain FastAPI route, pydantic answers, and torch in the route.

`speed.py --textbook` runs it. The networks have the version's shapes and untrained weights, which cost the same.
With NUMBA_DISABLE_JIT=1 the features run uncompiled too, as Python loops over NumPy arrays.
"""

import threading

import torch
from fastapi import FastAPI
from pydantic import BaseModel

from shortlist.data.schema import UserRecord
from shortlist.engine.engine import Engine
from shortlist.lists import RecommendRequest
from shortlist.models.ranker import Ranker
from shortlist.models.recipe import Recipe
from shortlist.models.towers import UserTower
from shortlist.settings import load_settings
from shortlist.store.opening import open_store
from shortlist.store.versions import Versions


class Item(BaseModel):
    item_id: str
    score: float


def in_torch(network):
    network.eval()

    @torch.inference_mode()
    def call(*arrays):
        return network(*map(torch.from_numpy, arrays)).numpy()

    return call


settings, app, one_at_a_time = load_settings(), FastAPI(), threading.Lock()
version, folder = Versions(settings).load()
engine, store = Engine(version.name, folder, {}), open_store(settings)
spec = engine.model.spec
situations = sum(len(spec.encoders[name].vocabulary) for name in ("contexts", "users"))
columns = len(spec.candidate_columns.names), len(spec.request_columns.names)
engine.model.towers.user_tower = in_torch(UserTower(Recipe(spec.repeats, 0, spec.length, 0, 0), situations))
engine.model.ranker.graph = in_torch(Ranker(*columns, situations))
engine.model.warm()


@app.get("/readyz")
def ready():
    return {}


@app.post("/v1/recommend")
def recommend(request: RecommendRequest) -> list[Item]:
    with one_at_a_time:
        answer = engine.recommend(request, store.user(request.user_id) or UserRecord())
    return [Item(item_id=item.item_id, score=item.score) for item in answer.items]
