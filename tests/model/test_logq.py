import numpy as np
import torch
from scipy.stats import spearmanr

from shortlist.models.losses import StreamingFrequency, in_batch_softmax

USERS, ITEMS, BATCH = 4, 40, 24


def skewed_tastes():
    """Each user's true chance of each item: a steep popularity times a mild taste."""
    torch.manual_seed(0)
    return (-1.5 * torch.arange(1.0, ITEMS + 1).log() + 0.5 * torch.randn(USERS, ITEMS)).softmax(1)


def agreement(corrected):
    """The rank correlation of learned scores with the true chances, which a full softmax would recover."""
    chances, frequency = skewed_tastes(), StreamingFrequency(ITEMS)
    items = torch.zeros(ITEMS, USERS, requires_grad=True)
    optimiser = torch.optim.Adam([items], 0.02)
    for _ in range(2500):
        askers = torch.randint(USERS, (BATCH,))
        pool, targets = torch.multinomial(chances[askers], 1)[:, 0].unique(return_inverse=True)
        log_q = frequency.update(pool) * corrected
        optimiser.zero_grad()
        in_batch_softmax(torch.eye(USERS), items[pool], log_q, askers, targets, torch.ones(BATCH)).backward()
        optimiser.step()
    return np.mean([spearmanr(items.detach()[:, user], chances[user])[0] for user in range(USERS)])


def test_the_corrected_loss_recovers_the_true_order_and_the_uncorrected_does_not():
    assert agreement(corrected=True) > 0.93
    assert agreement(corrected=False) < 0.8


def test_the_streaming_estimate_converges_to_each_items_chance_of_being_in_a_batch():
    chances, frequency = skewed_tastes()[0], StreamingFrequency(ITEMS, rate=0.001)
    for _ in range(6000):
        frequency.update(torch.multinomial(chances, BATCH, replacement=True).unique())
    true = 1 - (1 - chances) ** BATCH
    assert true.max() / true.min() > 20
    assert torch.allclose(1 / frequency.mean_gap.float(), true, rtol=0.25)


def test_the_loss_has_the_gradient_of_the_masked_cross_entropy():
    torch.manual_seed(0)
    users, pool = (torch.randn(count, 8).div(2).requires_grad_() for count in (6, 9))
    log_q, weights, seen = -torch.rand(9), torch.rand(7), torch.randint(5, 9, (6, 2))
    askers, targets = torch.randint(6, (7,)), torch.randint(5, (7,))
    scores = (users @ pool.T - log_q).scatter(1, seen, -torch.inf)
    plain = -scores.log_softmax(1)[askers, targets] @ weights / weights.sum()
    ours = in_batch_softmax(users, pool, log_q, askers, targets, weights, seen)
    for expected, actual in zip(*(torch.autograd.grad(loss, (users, pool)) for loss in (plain, ours)), strict=True):
        assert torch.allclose(expected, actual, atol=0.005)
