"""Trained networks to ONNX, checked against torch."""

import copy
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


class Exporter:
    """Traces a network once, which takes seconds, and writes it with its weights of the moment as often as asked."""

    def __init__(self, network: nn.Module, inputs: Inputs, varying: dict[str, int], longest: int) -> None:
        """`varying` names the axis of each input whose size varies."""
        self.inputs, self.longest = inputs, longest
        example, size = inputs(5), torch.export.Dim("size", max=max(longest, 6))
        shapes = {name: {varying[name]: size} if name in varying else None for name in example}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                frozen(network), kwargs=example, dynamic_shapes=shapes, verbose=False, optimize=False
            )
        assert program is not None
        self.traced = program.model

    def write(self, network: nn.Module, file: Path) -> float:
        """Returns the graph's largest relative gap from torch, at several sizes: tracing can freeze one silently."""
        network, program = frozen(network), torch.onnx.ONNXProgram(self.traced.clone(), None)
        used = program.model.graph.initializers
        program.apply_weights({name: weights for name, weights in network.state_dict().items() if name in used})
        program.optimize()
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # It holds stack traces, with this machine's paths.
        program.save(file, external_data=False)
        session, gaps = onnxruntime.InferenceSession(str(file), providers=["CPUExecutionProvider"]), []
        for length in 1, 2, min(self.longest, 300):
            given = self.inputs(length)
            expected = network(**given).numpy(force=True)
            actual = session.run(None, {name: values.numpy() for name, values in given.items()})[0]
            same = actual.shape == expected.shape
            gaps.append(np.abs(actual - expected).max() / (1 + np.abs(expected).max()) if same else 1)
        return float(np.max(gaps))


def frozen(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).cpu().eval()


def tower_writer(towers: TwoTowers, situation_tokens: int) -> Callable[[Path], float]:
    """A function that writes the towers, as they then are, into a folder."""
    width, user, item = towers.recipe.width, towers.user_tower, towers.item_tower

    def histories(length: int) -> dict[str, Tensor]:
        return {
            "items": torch.randn(1, length, width) / width**0.5,
            "gaps": torch.randint(len(user.gaps), (1, length)),
            "actions": torch.randint(len(user.actions), (1, length)),
            "situation": torch.randint(len(user.situations), (1, 1, situation_tokens)),
        }

    def items(count: int) -> dict[str, Tensor]:
        rows = torch.randint(len(towers.tokens), (count,))
        attributes = {"tokens": towers.tokens[rows].cpu(), "content": towers.content[rows].cpu()}
        return {"ids": torch.randn(count, width) / 10, **attributes}

    for_users = Exporter(user, histories, dict.fromkeys(("items", "gaps", "actions"), 1), towers.recipe.length)
    for_items = Exporter(item, items, dict.fromkeys(("ids", "tokens", "content"), 0), 1 << 30)

    def write(folder: Path) -> float:
        np.save(folder / "ids.npy", towers.ids.weight.numpy(force=True))
        gaps = for_users.write(user, folder / "user_tower.onnx"), for_items.write(item, folder / "item_tower.onnx")
        return float(np.max(gaps))

    return write


def ranker_exporter(ranker: Ranker, situation_tokens: int) -> Exporter:
    def lists(count: int) -> dict[str, Tensor]:
        return {
            "candidates": torch.rand(1, count, ranker.candidate.in_features),
            "request": torch.rand(1, ranker.request.in_features),
            "situation": torch.randint(len(ranker.situations), (1, situation_tokens)),
        }

    return Exporter(ranker, lists, {"candidates": 1}, 1 << 30)
