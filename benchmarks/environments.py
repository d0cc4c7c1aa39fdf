"""A virtual environment for each group of peers, made on first use under benchmarks/.peers."""

import subprocess
import sys
from pathlib import Path

REQUIREMENTS = {
    "scripts": [
        *("torch", "torchvision", "torchcodec", "decord", "opencv-python-headless", "webdataset"),
    ],
    "scenedetect": ["scenedetect", "opencv-python-headless", "av"],
    # It pins NumPy 1, which newer releases of these no longer serve.
    "video2dataset": ["video2dataset==1.3.0", "pyarrow<18", "pandas<2.3", "setuptools<80"],
}


def python_of(name: str) -> Path:
    folder = Path(__file__).parent / ".peers" / name
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        print(f"Installing the {name} peers into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        done.touch()
    return python
