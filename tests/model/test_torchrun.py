import json

from tests.helpers import Home, free_port, shop


def retriever_score(home):
    return json.loads(home.run("versions", "--json").stdout)[0]["scores"]["retriever"]["ndcg"]


def test_two_processes_train_towers_as_good_as_one(trained_home, tmp_path):
    home = Home(tmp_path, torchrun=f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}")
    home.train(*shop())
    assert retriever_score(home) != retriever_score(trained_home), "the same score means that one process trained"
    assert retriever_score(home) > 0.9 * retriever_score(trained_home)
