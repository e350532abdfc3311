"""The checks that a version must pass to serve."""

from shortlist.engine.report import Report

GRAPH_TOLERANCE = 1e-3
BASELINES = "popular", "trending", "repeat", "covisitation"

# "Clearly below" is by more than chance explains, and by enough to matter.
STANDARD_ERRORS, BASELINE_MARGIN = 3, 0.05
# The new model is scored before it has seen the recent window, most of which the serving one has trained on.
SERVING_MARGIN = 0.15


def clearly_below(score: float, rival: float, error: float, margin: float) -> bool:
    return rival - score > max(STANDARD_ERRORS * error, margin * rival)


def refusals(report: Report, judge_score: bool) -> list[str]:
    """Each failed check with its figures."""
    failed = []
    if not report.index_recall >= report.index_recall_target:
        failed.append(f"the index's recall is {report.index_recall:.3f}, under {report.index_recall_target:.3f}")
    if not report.graph_error <= GRAPH_TOLERANCE:
        failed.append(f"the exported graphs differ from torch by {report.graph_error:.2g}, over {GRAPH_TOLERANCE}")
    if not report.finite:
        failed.append("some scores are not finite")
    own = report.scores.get("shortlist")
    if not judge_score or own is None:
        return failed
    for name, rival in report.scores.items():
        if name in BASELINES and clearly_below(own.ndcg, rival.ndcg, max(own.error, rival.error), BASELINE_MARGIN):
            failed.append(f"its NDCG@10 is {own.ndcg:.4f}, and that of `{name}` is {rival.ndcg:.4f}")
    paired = report.against_serving
    if paired and clearly_below(own.ndcg, own.ndcg - paired.ndcg, paired.error, SERVING_MARGIN):
        failed.append(
            f"its NDCG@10 is {-paired.ndcg:.4f} ± {paired.error:.4f} below the serving version's, "
            f"on {paired.lists:,} lists that neither has trained on"
        )
    return failed
