import subprocess
import sys

import pytest
from support.paths import ROOT


@pytest.mark.full
def test_wheel_installed_outside_checkout_runs_demo(tmp_path):
    def run_command(*arguments):
        process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout + process.stderr

    run_command(sys.executable, "-m", "venv", "env")
    pip = tmp_path / "env/bin/pip"
    run_command(pip, "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("treec-*.whl")
    run_command(pip, "install", "--no-compile", wheel)
    assert run_command(tmp_path / "env/bin/treec", "demo").count("exact") == 5
    assert "does not provide the extra" not in run_command(
        pip, "install", "--dry-run", f"{wheel}[onnx,cc]"
    )
