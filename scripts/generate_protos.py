"""Generate the code in tallyward/protos, or with --check fail if it is out of date."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = Path("tallyward/protos/control.proto")


def generate(folder: Path) -> None:
    outputs = [f"--{kind}_out={folder}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
    # protoc finds the mypy plugins on PATH, and the environment need not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, str(SOURCE)]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder))
        for fresh in (Path(folder) / SOURCE.parent).iterdir():
            committed = ROOT / SOURCE.parent / fresh.name
            if not committed.exists() or committed.read_bytes() != fresh.read_bytes():
                sys.exit(f"{committed.relative_to(ROOT)} is out of date. Run `make protos`.")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        generate(ROOT)
