"""A head and two worker nodes. One dies during a sweep, and another while it scores rewards."""

import json
import os
import threading
import time
from pathlib import Path

import loopback

loopback.bring_up()
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "HOME": str(Path.cwd())}

import ray  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

import anabranch as ab  # noqa: E402
from anabranch.cli import main  # noqa: E402

SCORE = """
import os, time
def score(word):
    time.sleep(0.01)
    with open({log!r}, "a") as file:
        print(os.getpid(), word, file=file)
    return float(word.count("A"))
"""
GRID = {"task": "sequences", "alphabet": "ACGT", "length": 8, "width": 16, "steps": 12}
GRID["recipe"] = "on-policy"


def calls(name):
    return Path(f"{name}.log").read_text().splitlines() if Path(f"{name}.log").exists() else []


def kill_a_node_after(name, count):
    def kill():
        while len(calls(name)) < count:
            time.sleep(0.02)
        cluster.remove_node(nodes.pop(0), allow_graceful=False)

    Path(f"{name}.py").write_text(SCORE.format(log=str(Path(f"{name}.log").resolve())))
    threading.Thread(target=kill, daemon=True).start()


memory = {"object_store_memory": 80 << 20}
quick = {"health_check_period_ms": 500, "health_check_timeout_ms": 5000}
head = {"num_cpus": 0, "include_dashboard": False, "_system_config": quick}
cluster = Cluster(initialize_head=True, head_node_args=head | memory)
try:
    nodes = [cluster.add_node(num_cpus=1, **memory) for _ in range(2)]
    kill_a_node_after("sweep", 200)
    rows = ab.sweep(GRID | {"reward": "sweep.py:score", "seeds": 2}, "s", address=cluster.address)
    nodes.append(cluster.add_node(num_cpus=1, **memory))
    kill_a_node_after("train", 100)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in list(GRID.items())[1:]]
    arguments = ["--reward=train.py:score", "--out=run", f"--address={cluster.address}"]
    main(["train", "sequences", *flags, *arguments])
    found = {"rows": rows, "nodes": len(nodes), "sweep": calls("sweep"), "train": calls("train")}
    Path("found.json").write_text(json.dumps(found))
finally:
    ray.shutdown()
    cluster.shutdown()
