"""The in-batch softmax with logQ correction, after Yi et al. (2019)."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


class StreamingFrequency:
    """Estimates the probability that an item is in a batch's pool, as one over the mean steps between its turns."""

    def __init__(self, items: int, rate: float = 0.02) -> None:
        self.rate, self.step = rate, 0
        self.last_step, self.turns, self.mean_gap = torch.zeros(3, items, dtype=torch.float64)

    def update(self, pool: Tensor) -> Tensor:
        """Count one batch's distinct items, and return the log of their probabilities."""
        self.step += 1
        turns = self.turns[pool] + 1
        # A plain mean at first, so that no starting guess lingers on a rare item.
        rate = turns.reciprocal().clamp(min=self.rate)
        mean_gap: Tensor = self.mean_gap[pool].lerp(self.step - self.last_step[pool], rate)
        self.turns[pool], self.mean_gap[pool], self.last_step[pool] = turns, mean_gap, self.step
        return -mean_gap.log().float()


@cache
def product_type(device: str) -> torch.dtype:
    """bfloat16 where the processor multiplies it natively, which is about five times as fast."""
    native: bool = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def padded(rows: Tensor, value: float = 0) -> Tensor:
    """Rows in a multiple of 64, since the processor's kernels are compiled anew for each shape."""
    rows = rows.to(product_type(rows.device.type))
    return functional.pad(rows, (0, 0) * (rows.dim() - 1) + (0, -len(rows) % 64), value=value)


def in_batch_softmax(
    users: Tensor,
    pool: Tensor,
    log_q: Tensor,
    asker: Tensor,
    target: Tensor,
    weight: Tensor,
    seen: Tensor | None = None,
) -> Tensor:
    """A value whose gradient is that of the weighted cross-entropy of each (asker, target) pair.

    `users` is (queries, width) and `pool` is (items, width). `seen` is (queries, n): pool items that are no rivals.
    The gradient of log-sum-exp is that of the expected score with the probabilities held fixed. Written that way,
    the large matrix is passed over once and never enters the autograd graph.
    """
    items = padded(pool)
    with torch.no_grad():
        scores = torch.addmm(padded(-log_q, -torch.inf), padded(users), items.T)  # (queries, items), corrected
        if seen is not None:
            scores[torch.arange(len(seen), device=seen.device)[:, None], seen] = -torch.inf
        probabilities = scores.softmax(1)
    expected = (users * (probabilities @ items)[: len(users)]).sum(1)  # (queries,)
    actual = (users.index_select(0, asker) * pool.index_select(0, target)).sum(1)  # (pairs,)
    return (expected.index_select(0, asker) - actual) @ weight / weight.sum()
