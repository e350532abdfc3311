import socket

import pytest

from tests.helpers import Home, free_port


def refusal(home, *words, status=2):
    return home.run("serve", "--port", free_port(), *words, status=status).stderr


def test_with_no_version_it_says_which_command_to_run(tmp_path):
    assert refusal(Home(tmp_path), "--workers", 2, status=1).count("shortlist train") == 1


def test_without_a_key_it_refuses_any_address_but_loopback(tmp_path):
    assert "SHORTLIST_API_KEY" in refusal(Home(tmp_path), "--host", "0.0.0.0")


def test_a_client_key_alone_is_refused_and_not_printed(tmp_path):
    message = refusal(Home(tmp_path, client_key="hush"))
    assert "SHORTLIST_API_KEY" in message and "hush" not in message


def test_a_port_in_use_gets_a_message(small_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in small_home.run("serve", "--port", taken.getsockname()[1], status=1).stderr


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("[scenarios.a]\ndiversty = 1", "scenarios.a.diversty"),
        ("[scenarios.a]\nboosts = [{ filter = { x = { below = 1 } }, factor = 2 }]", "scenarios.a.boosts.0.filter"),
        ("[scenarios.a]\ncaps = { brnad = 2 }", "scenarios.a.caps.brnad"),
        ("[experiments.e]\narms = { a = {}, b = { scenario = 'gone' } }", "experiments.e.arms.b.scenario"),
        ("[experiments]\ne.arms = { a = {}, b = {} }\nf.arms = { a = {}, b = {} }", "experiments.f.scenario"),
    ],
)
def test_a_mistake_in_the_settings_file_is_reported_by_key(copy_of_small, written, key):
    home = copy_of_small()
    (home.path / "shortlist.toml").write_text(written)
    assert key in refusal(home)
