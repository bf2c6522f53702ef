"""Helpers that run the `oneuron` command."""

import json
import subprocess


def run_cli(*arguments, stdin=None):
    return subprocess.run(["oneuron", *map(str, arguments)], capture_output=True, input=stdin, text=True)


def fit_cli(path, *options, stdin=None):
    process = run_cli("fit", path, "--target", "y", "--json", *(options or ["-a", "tanh"]), stdin=stdin)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)
