"""The report: one HTML file with no script, and nothing to fetch."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from shortlist.evaluation.metrics import Estimate
from shortlist.evaluation.plots import bars, linear, logarithmic, scatter
from shortlist.evaluation.ranking import K
from shortlist.evaluation.results import PRODUCT, Comparison, slices_of

NDCG = f"NDCG@{K}"
FACTORS, ENDS = 6, 6
Cell = Estimate | float | str | None


def paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def cell(value: Cell) -> str:
    if isinstance(value, Estimate):
        return f"<td>{value.mean:.4f} <small>±{value.margin:.4f}</small></td>"
    return f"<td>{value:.4f}</td>" if isinstance(value, float) else f"<td>{escape(str(value or ''))}</td>"


def table(rows: Mapping[str, Mapping[str, Cell]]) -> str:
    """A row for each model. A column that is empty for all is left out."""
    names = [name for name in next(iter(rows.values())) if any(row[name] not in (None, "") for row in rows.values())]
    head = "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in ("model", *names))
    body = "".join(
        f'<tr class="{"ours" if model in PRODUCT else "rival"}"><th>{escape(model)}</th>'
        f"{''.join(cell(row[name]) for name in names)}</tr>"
        for model, row in rows.items()
    )
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div>'


def factor_cards(comparison: Comparison) -> Iterator[str]:
    for result in comparison.results:
        if result.outcome.factors is not None:
            for number, factor in enumerate(result.outcome.factors.T[:FACTORS], 1):
                order = [item for item in np.argsort(-factor) if comparison.exam.train.counts[item]]
                top, bottom = (
                    "".join(f"<li>{escape(comparison.titles[item][:120])}</li>" for item in end[:ENDS])
                    for end in (order, order[::-1])
                )
                yield f"<tr><th>{number}</th><td><ol>{top}</ol></td><td><ol>{bottom}</ol></td></tr>"


def factors(comparison: Comparison) -> str:
    if rows := "".join(factor_cards(comparison)):
        return f'<table class="factors"><tr><th>factor</th><th>top</th><th>bottom</th></tr>{rows}</table>'
    return paragraphs(["Add svd to the models to see them."])


def slices(comparison: Comparison) -> str:
    sizes = {name: f"{name} ({chosen.sum():,})" for name, chosen in slices_of(comparison.exam).items()}
    if not sizes:
        return paragraphs(["No hidden event falls into a slice."])
    return table({one.model: {sizes[name]: one.slices[name] for name in sizes} for one in comparison.results})


def render(comparison: Comparison) -> str:
    results = {result.model: result for result in comparison.results}
    accuracy, first = linear(NDCG, max(one.ndcg.mean for one in results.values())), comparison.results[0]

    def against(title: str, values: Mapping[str, float], log: bool = False) -> str:
        axis = (logarithmic if log else linear)(title, max(values.values()))
        return scatter(axis, accuracy, {model: (value, results[model].ndcg.mean) for model, value in values.items()})

    def training(model: str) -> dict[str, Cell]:
        outcome = results[model].outcome
        choices = ", ".join(f"{name.replace('_', '-')} {value:g}" for name, value in outcome.choices.items())
        return {"seconds": f"{outcome.seconds:.1f}", "CPU seconds": f"{outcome.cpu_seconds:.1f}", "chosen": choices}

    def behind(model: str) -> dict[str, Cell]:
        gap = None if results[model] is first else comparison.difference(first, results[model])
        return {"behind the first": gap, "rmse": results[model].outcome.rmse}

    sampled = {model: one.sampled[f"sampled_ndcg@{K}"].mean for model, one in results.items()}
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        verdict=paragraphs(comparison.verdict()),
        protocol=paragraphs(comparison.protocol() + comparison.notes()),
        accuracy_plot=bars(NDCG, {model: one.ndcg for model, one in results.items()}),
        accuracy=table({model: {**one.accuracy, **behind(model)} for model, one in results.items()}),
        slices=slices(comparison),
        time_plot=against(
            "seconds of tuning and training", {m: one.outcome.seconds for m, one in results.items()}, True
        ),
        training=table({model: training(model) for model in results}),
        coverage_plot=against("coverage", {model: one.beyond["coverage"] for model, one in results.items()}),
        beyond=table({model: one.beyond for model, one in results.items()}),
        sampled_plot=against(f"{NDCG} against 100 sampled negatives", sampled),
        factors=factors(comparison),
    )
