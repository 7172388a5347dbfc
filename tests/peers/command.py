"""Runs the binary that `MILLRACE` names."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any


def run(folder: Path, model: str, *options: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    (folder / "model.epl").write_text(model)
    command = [os.environ["MILLRACE"], "run", "model.epl", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def rows(folder: Path, model: str, *options: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in run(folder, model, *options).stdout.splitlines()]
