"""Two processes, with two devices each, train a run and then resume it."""

import os
import subprocess
import sys

import loopback

loopback.bring_up()
for port, line in enumerate(sys.argv[1:], 7000):
    command = [sys.executable, "-m", "anabranch", *line.split(), "--processes", "2"]
    peers = [
        subprocess.Popen(
            [*command, "--coordinator", f"127.0.0.1:{port}", "--process", str(i)],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"},
        )
        for i in range(2)
    ]
    assert [peer.wait() for peer in peers] == [0, 0]
