"""Ray asks outside addresses about itself, so its tests run where there is only loopback."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import PYTHONPATH

# The process namespace ends every Ray process along with the tests.
ISOLATED = [
    "unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
    "sh", "-c", 'ip link set lo up && "$@"', "sh",
]  # fmt: skip


@pytest.mark.cluster
def test_on_a_cluster():
    if not importlib.util.find_spec("prefect_ray"):
        pytest.skip("the ray extra is not installed")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("no network namespace can be made here, and Ray must not reach outside")
    # Not under tmp_path: Ray's sockets need a short one.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "CUDA_VISIBLE_DEVICES": "99",  # no machine has it, so torch finds no GPU anywhere
            "HOME": home,
            "PYTHONPATH": PYTHONPATH,  # nodes need the tests' own fields
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        }
        tests = [str(Path(__file__).with_name("on_ray.py")), f"--basetemp={home}/tests"]
        done = subprocess.run(
            [*ISOLATED, sys.executable, "-m", "pytest", "-q", "--tb=short", *tests],
            env={k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | settings,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "prefect_ray", None)
    status, _, err = cli("build", "recipe=t2v", "runner=ray", f"output={tmp_path}/ds", "input=.")
    assert status == 2 and 'pip install ".[ray]"' in err


def test_ray_keys_need_the_ray_runner(cli, tmp_path):
    status, _, err = cli("build", "recipe=t2v", "runner.cpus=4", f"output={tmp_path}/ds", "input=.")
    assert status == 2 and "runner=ray" in err
