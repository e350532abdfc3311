"""Prints the settings reference: `python docs/settings.py > docs/settings.md`."""

import json
from collections.abc import Iterator

from pydantic import BaseModel

from shortlist.lists import RecommendQuery
from shortlist.scenarios import Arm, Boost, Experiment, Scenario
from shortlist.settings import Settings

INTRODUCTION = """\
<!-- Generated from the code: python docs/settings.py > docs/settings.md -->

# Settings

Nothing needs setting to train and serve. A setting goes in the home's `shortlist.toml`, or in a variable with its name
in capitals after `SHORTLIST_`, such as `SHORTLIST_KEEP_DAYS`. The variable wins. Give keys and URLs with passwords as
variables, and the home as `--home` or `SHORTLIST_HOME`. Each command reads the settings as it starts, and reports a
mistake by its key. `shortlist COMMAND --help` lists a command's flags.

```toml
objective = "purchases"
keep_days = 365

[scenarios.shelf]
k = 12
caps = { brand = 2 }
```
"""
SECTIONS: dict[str, type[BaseModel]] = {
    "## The service": Settings,
    "## `[scenarios.NAME]`\n\nThe [API guide](api.md#scenarios) shows how a scenario and a request combine.": Scenario,
    "### `[[scenarios.NAME.boosts]]`": Boost,
    "## `[experiments.NAME]`\n\n[Experiments](experiments.md) has an example and explains the results.": Experiment,
    "### `[experiments.NAME.arms.NAME]`": Arm,
}
BOUNDS = {"minimum": "at least", "exclusiveMinimum": "over", "maximum": "at most"}
TYPES = {"string": "text", "array": "list", "object": "table"}


def rows(model: type[BaseModel]) -> Iterator[str]:
    for name, described in model.model_json_schema()["properties"].items():
        field, schema = model.model_fields[name], described.get("anyOf", [described])[0]
        kind = TYPES.get(schema["type"], schema["type"])
        bounds = [f"{words} {schema[bound]:,g}" for bound, words in BOUNDS.items() if bound in schema]
        values = [f"`{value}`" for value in schema.get("enum", [])] or [kind, *bounds]
        default = "" if field.default in (None, [], {}) else f"`{json.dumps(field.default, default=str)}`"
        # A scenario's plain fields mean what they do in a request.
        meaning = field.description or RecommendQuery.model_fields.get(name, field).description or "See below."
        yield f"| `{name}` | {', '.join(values)} | {'required' if field.is_required() else default} | {meaning} |"


print(INTRODUCTION, end="")
for heading, model in SECTIONS.items():
    print(f"\n{heading}\n\n| key | takes | default | meaning |\n|---|---|---|---|", *rows(model), sep="\n")
