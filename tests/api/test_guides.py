"""The examples in the API's pages, run as they are written."""

import json
import subprocess

from tests.examples import blocks


def test_the_examples_run(home_copy):
    pages = ["experiments.md", "api.md"]
    (home_copy.path / "shortlist.toml").write_text("\n".join(block for page in pages for block in blocks(page, "toml")))
    with home_copy.serve() as http:

        def here(example):
            return example.replace("http://127.0.0.1:8000", str(http.base_url).rstrip("/"))

        [command], [shown] = blocks("api.md", "sh"), map(json.loads, blocks("api.md", "json"))
        answer = json.loads(subprocess.check_output(here(command), shell=True))
        assert (list(answer), list(answer["items"][0])) == (list(shown), list(shown["items"][0]))
        for page in pages:
            exec(here("\n".join(blocks(page, "python"))), {})
            http.delete("/v1/users", params={"user_id": "ada"})
