"""Make .venv beside this file, install recbench into it, and run the demo or the tests.

python bootstrap.py demo [options of `recbench run`]
python bootstrap.py test [options of pytest]

The slow tests are left out. `python bootstrap.py test -m slow` runs them.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "demo": (".", ["recbench", "run", "demo"]),
    "test": (".[test]", ["pytest", "-n", "2", "-m", "not slow"]),
}


def install(requirement):
    """Once for each state of pyproject.toml, so that later runs need no network."""
    wanted = requirement.encode() + (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}", flush=True)
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", requirement], cwd=ROOT, check=True)
    stamp.touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("recbench needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, command = TASKS[sys.argv[1]]
    try:
        install(requirement)
    except subprocess.CalledProcessError:
        sys.exit(f"The installation failed, as shown above. Delete {VENV} before trying again.")
    sys.exit(subprocess.run([PYTHON, "-m", *command, *sys.argv[2:]], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
