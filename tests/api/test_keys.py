"""A server with keys: who may call what, and whether every call keeps to its OpenAPI description."""

import re
import shutil
import subprocess
import sys

import pytest

from shortlist.client import ApiError, Client
from tests.helpers import Home

API_KEY, CLIENT_KEY = "api-secret", "client-secret"


@pytest.fixture(scope="module")
def locked(trained_home, tmp_path_factory):
    folder = shutil.copytree(trained_home.path, tmp_path_factory.mktemp("locked") / "home")
    with Home(folder, api_key=f"{API_KEY}\n", client_key=CLIENT_KEY).serve() as http:
        yield http


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def operations(http):
    paths = http.get("/openapi.json").json()["paths"]
    return [(method, path, operation) for path in paths for method, operation in paths[path].items()]


def test_every_call_but_the_probes_needs_a_key(locked):
    wrong = [{}, bearer("api-secre"), bearer("api-secrets"), {"Authorization": "Bearer"}, {"Authorization": API_KEY}]
    for method, path, _ in operations(locked):
        for headers in wrong:
            status = locked.request(method, path, headers=headers).status_code
            assert status == (200 if path in ("/healthz", "/readyz") else 401), (method, path)


def test_the_client_key_allows_only_lists_and_events(locked):
    statuses = {
        (path, locked.request(method, path, headers=bearer(CLIENT_KEY)).status_code == 403)
        for method, path, _ in operations(locked)
    }
    allowed = {path for path, refused in statuses if not refused}
    assert allowed == {"/v1/recommend", "/v1/similar", "/v1/rank", "/v1/events", "/healthz", "/readyz"}
    with Client(str(locked.base_url), CLIENT_KEY) as client:
        assert client.recommend("u1").items
        with pytest.raises(ApiError, match="403"):
            client.user("u1")


def test_the_probes_answer_head_too(locked):
    assert locked.head("/healthz").status_code == locked.head("/readyz").status_code == 200


def test_with_a_key_any_host_is_fine(locked):
    assert locked.get("/v1/status", headers=bearer(API_KEY) | {"Host": "shop.example"}).status_code == 200


def test_the_docs_and_the_console_are_open_and_the_docs_load_nothing_from_elsewhere(locked):
    page = locked.get("/").headers
    assert "text/html" in page["Content-Type"] and page["X-Frame-Options"] == "DENY"
    links = re.findall(r'(?:src|href)="([^"]+)"', locked.get("/docs").text)
    assert len(links) >= 2 and all(link.startswith("/") and locked.get(link).is_success for link in links)


def test_every_call_has_an_example_that_works(locked):
    schemas = locked.get("/openapi.json").json()["components"]["schemas"]
    writes_first = {"post": 0, "get": 1, "delete": 2}
    calls = sorted(operations(locked), key=lambda call: (writes_first[call[0]], call[1] != "/v1/items"))
    for method, path, operation in calls:
        body = None
        if method == "post":
            schema = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            [body] = schemas[schema]["examples"]
        parameters = [parameter for parameter in operation.get("parameters", []) if "examples" in parameter["schema"]]
        query = {parameter["name"]: parameter["schema"]["examples"][0] for parameter in parameters}
        answer = locked.request(method, path, json=body, params=query, headers=bearer(API_KEY))
        assert answer.is_success, (method, path, answer.text)


def test_generated_requests_cause_no_500_and_answers_match_the_schemas(locked, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(locked.base_url.join("/openapi.json"))]
    command += ["--header", f"Authorization: Bearer {API_KEY}", "--checks", checks, "--include-path-regex", "^/v1/"]
    command += ["--phases", "examples,fuzzing", "--seed", "1", "--max-examples", "15"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
