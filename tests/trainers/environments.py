"""Makes an environment for each trainer, with the versions that it pins of all that reads media.

    python tests/trainers/environments.py CHECKOUTS [CHECKOUT ...]

Anything else, such as torch, is borrowed from the environment that runs this script.
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

OPENCV = "opencv-python-headless"
IMAGEIO = "imageio imageio-ffmpeg"
SOUND = "torchaudio torchcodec"
PACKAGES = {
    "musubi-tuner": f"av==14.0.1 {OPENCV}==4.10.0.84 numpy<2.3 voluptuous einops",
    # Its scipy needs NumPy 1, and so an OpenCV before 4.12. Its torchcodec needs an older torch.
    "ai-toolkit": f"av==16.0.1 scipy==1.12.0 numpy==1.26.4 {OPENCV}<4.12 albumentations==1.4.15 "
    f"albucore==0.0.16 eval_type_backport einops oyaml flatten_json {SOUND}",
    "SimpleTuner": f"trainingsample>=0.3,<0.4 {OPENCV} {IMAGEIO} {SOUND} soundfile einops "
    "atomicwrites",
    "diffusion-pipe": f"{IMAGEIO} einops",
    "DiffSynth-Studio": f"{IMAGEIO} {SOUND} einops",
    "finetrainers": "datasets==3.3.2 huggingface_hub<1 pyarrow<21 fsspec==2024.12.0 dill==0.3.8 "
    "multiprocess==0.70.16",
    "LTX-2": f"{OPENCV} {IMAGEIO} pillow-heif einops torchaudio torchcodec<1 soundfile",
    # As its uv.lock, whose av 14.4.0 has no wheel.
    "LTX-Video-Trainer": f"av==14.2.0 decord==0.6.0 {OPENCV}==4.11.0.86 numpy==2.2.1 "
    "pillow==11.1.0 pillow-heif==0.21.0 imageio==2.37.0 imageio-ffmpeg==0.6.0",
    "mmaction2": f"{OPENCV} mmengine mmcv-lite==2.1.0 addict yapf termcolor einops",
    "sam2": "iopath portalocker",
    "actionformer_release": "",
}


def python_of(checkouts, name):
    return checkouts / "envs" / name / "bin/python" if name else Path(sys.executable)


def make(checkouts, name):
    folder = checkouts / "envs" / name
    venv.create(folder, clear=True)
    (packages,) = folder.glob("lib/*/site-packages")
    ours = {sysconfig.get_path("purelib"), *(p for p in sys.path if p.endswith("site-packages"))}
    (packages / "borrowed.pth").write_text("\n".join(ours))
    if wanted := PACKAGES[name].split():
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "-I", *wanted]
        subprocess.run([python_of(checkouts, name), *install], check=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or PACKAGES:
        make(Path(sys.argv[1]), name)
