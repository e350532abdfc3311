"""Trained networks to ONNX, checked against torch."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from shortlist.models.ranker import Ranker
from shortlist.models.retriever import TwoTowers

Inputs = Callable[[int], dict[str, Tensor]]


def export(network: nn.Module, inputs: Inputs, varying: dict[str, int], longest: int, file: Path) -> float:
    """Write the graph and return its largest relative gap from torch.

    `varying` names the axis of each input whose size varies. The exporter can freeze a size silently, so the gap
    is measured at several.
    """
    example, size = inputs(5), torch.export.Dim("size", max=max(longest, 6))
    shapes = {name: {varying[name]: size} if name in varying else None for name in example}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network.eval(), kwargs=example, dynamic_shapes=shapes, verbose=False)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # It holds stack traces, with this machine's paths.
    program.save(file, external_data=False)
    session, gaps = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"]), []
    for length in 1, 2, min(longest, 300):
        given = inputs(length)
        expected = network(**given).numpy(force=True)
        actual = session.run(None, {name: values.numpy() for name, values in given.items()})[0]
        same = actual.shape == expected.shape
        gaps.append(np.abs(actual - expected).max() / (1 + np.abs(expected).max()) if same else 1)
    return float(np.max(gaps))


def export_towers(towers: TwoTowers, situation_tokens: int, folder: Path) -> float:
    width, user, item = towers.recipe.width, towers.user_tower, towers.item_tower
    device = towers.tokens.device
    towers.cpu()

    def histories(length: int) -> dict[str, Tensor]:
        return {
            "items": torch.randn(1, length, width) / width**0.5,
            "gaps": torch.randint(len(user.gaps), (1, length)),
            "actions": torch.randint(len(user.actions), (1, length)),
            "situation": torch.randint(len(user.situations), (1, 1, situation_tokens)),
        }

    def items(count: int) -> dict[str, Tensor]:
        rows = torch.randint(len(towers.tokens), (count,))
        return {"ids": torch.randn(count, width) / 10, "tokens": towers.tokens[rows], "content": towers.content[rows]}

    np.save(folder / "ids.npy", towers.ids.weight.numpy(force=True))
    along = dict.fromkeys(("items", "gaps", "actions"), 1)
    gaps = [
        export(user, histories, along, towers.recipe.length, folder / "user_tower.onnx"),
        export(item, items, dict.fromkeys(("ids", "tokens", "content"), 0), 1 << 30, folder / "item_tower.onnx"),
    ]
    towers.to(device)
    return float(np.max(gaps))


def export_ranker(ranker: Ranker, situation_tokens: int, folder: Path) -> float:
    def lists(count: int) -> dict[str, Tensor]:
        return {
            "candidates": torch.rand(1, count, ranker.candidate.in_features),
            "request": torch.rand(1, ranker.request.in_features),
            "situation": torch.randint(len(ranker.situations), (1, situation_tokens)),
        }

    return export(ranker, lists, {"candidates": 1}, 1 << 30, folder / "ranker.onnx")
