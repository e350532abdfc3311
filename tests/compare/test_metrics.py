import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics as sklearn
from sklearn.metrics.pairwise import cosine_similarity

from shortlist.evaluation.metrics import Estimate, Ranks, diversity, novelty, rmse


def one_question(*ranks):
    return Ranks(np.array(ranks), np.array([0, len(ranks)]))


def test_three_hits_among_six_relevant_items():
    ranks = one_question(7, 50, 1, 11, 4, 900)
    assert ranks.precision(10) == pytest.approx([0.3])
    assert ranks.recall(10) == pytest.approx([0.5])
    assert ranks.ndcg(10) == pytest.approx([0.53], abs=0.005)
    assert ranks.average_precision(10) == pytest.approx([(1 + 2 / 4 + 3 / 7) / 6])


def test_average_precision_divides_by_k_when_more_items_are_relevant():
    assert one_question(1, 2, 3, 4, 5).average_precision(3) == pytest.approx([1])


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed):
    random, (questions, items) = np.random.default_rng(seed), (25, 40)
    k, scores = int(random.integers(2, 15)), random.random((questions, items))
    grades = random.integers(1, 5, scores.shape) * (random.random(scores.shape) < random.random((questions, 1)) / 2)
    grades[:, 0], grades[:, 1] = 1, 0
    relevant, places = grades > 0, (-scores).argsort(1).argsort(1) + 1
    ranks, ranked = Ranks(places[relevant], np.append(0, relevant.sum(1).cumsum())), np.full(questions, items)

    def each(metric, truth, guess, **options):
        return pytest.approx([metric([a], [b], **options) for a, b in zip(truth, guess, strict=True)])

    assert ranks.ndcg(k) == each(sklearn.ndcg_score, relevant, scores, k=k)
    assert ranks.ndcg(k, grades[relevant]) == each(sklearn.ndcg_score, 2**grades - 1, scores, k=k)
    assert ranks.average_precision(items) == each(sklearn.label_ranking_average_precision_score, relevant, scores)
    assert ranks.auc(ranked) == pytest.approx(sklearn.roc_auc_score(relevant.T, scores.T, average=None))
    precision, recall, *_ = sklearn.precision_recall_fscore_support(relevant.T, (places <= k).T)
    assert ranks.precision(k) == pytest.approx(precision)
    assert ranks.recall(k) == pytest.approx(recall)
    best = np.where(relevant, scores, -1).argmax(1)
    hits = sklearn.top_k_accuracy_score(best, scores, k=k, labels=range(items))
    assert ranks.hit_rate(k).mean() == pytest.approx(hits)
    only_best = best[:, None] == np.arange(items)
    assert ranks.reciprocal_rank(items) == each(sklearn.label_ranking_average_precision_score, only_best, scores)
    assert list(ranks.reciprocal_rank(k)) == list(ranks.reciprocal_rank(items) * ranks.hit_rate(k))
    assert rmse(scores[0], grades[0]) == pytest.approx(sklearn.root_mean_squared_error(grades[0], scores[0]))


@pytest.mark.parametrize(("rank", "expected"), [(10_000, 1), (30_000, 0.999), (100_000, 0.451), (300_000, 0)])
def test_sampled_negatives_flatter_a_rank_in_a_million(rank, expected):
    assert one_question(rank).sampled(10, np.array([1_000_000]))[0] == pytest.approx([expected], abs=5e-4)


def test_the_sampled_expectation_is_the_mean_of_real_draws(random):
    ahead = (random.integers(1, 1000, (20_000, 100)) < 60).sum(1)
    hit_rate, ndcg = one_question(60).sampled(10, np.array([1000]))
    assert hit_rate == pytest.approx([np.mean(ahead < 10)], abs=0.01)
    assert ndcg == pytest.approx([np.mean((ahead < 10) / np.log2(ahead + 2))], abs=0.01)


def test_diversity_is_the_mean_distance_between_audiences(random):
    matrix = (random.random((30, 12)) < 0.3) * (np.arange(12) > 0)
    lists = np.array([[*random.permutation(12)[:4], -1] for _ in range(20)])
    cosines = [cosine_similarity(matrix.T[items[:4]])[np.triu_indices(4, 1)] for items in lists]
    assert diversity(lists, csr_array(matrix)) == pytest.approx(1 - np.mean(cosines))


def test_novelty_counts_bits_of_rarity():
    matrix = csr_array(np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]]))
    assert [novelty(np.array([[item, -1]]), matrix) for item in range(3)] == [0, 1, 2]


def test_intervals_cover_the_truth_though_one_users_requests_are_alike(random):
    covered = 0
    for _ in range(400):
        users = np.repeat(np.arange(150), random.integers(1, 12, 150))
        mean, margin = Estimate.over_users(random.normal(size=150)[users] + random.normal(0, 0.2, len(users)), users)
        covered += abs(mean) < margin
    assert 0.92 < covered / 400 < 0.98


def test_a_few_misses_are_no_proof_of_zero():
    assert Estimate.over_users(np.zeros(30), np.arange(30)) == (0, 0.1)
