"""Installs each rival in an environment of its own, and runs the workload in any library."""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
# Both pin an old NumPy. gfnx runs on current JAX without its own pins, and so gets the same JAX.
INSTALLS = {
    "gfnx": [
        "jax equinox optax chex flashbax jax-tqdm jaxtyping matplotlib networkx omegaconf",
        "--no-deps gfnx==0.0.1",
    ],
    "torchgfn": ["torch==2.13.0", "torchgfn==2.4.1"],
}


def python_for(library):
    if library == "anabranch":
        return sys.executable
    folder = HERE.parent / ".rivals" / library
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in INSTALLS[library]:
            subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
        (folder / "ready").touch()
    return python


def run_script(library, script, job):
    """The JSON on the last line that the script prints."""
    command = [python_for(library), HERE / script, json.dumps(job)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(printed.splitlines()[-1])


class Worker:
    """One library, compiled and waiting, so that libraries can take turns at short stretches."""

    def __init__(self, library, **work):
        command = [python_for(library), HERE / f"with_{library}.py", json.dumps(work)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def train(self, steps):
        print(steps, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
