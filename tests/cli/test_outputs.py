"""Every command writes its output files atomically, and never overwrites an input file."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.commands import run_cli_in_process
from support.models import make_mixed_data

resource = pytest.importorskip("resource")

WRITING_COMMANDS = [
    "train rows.csv --label y --model forest --trees 3 -o m.joblib",
    "compile m.joblib -t all",
    "predict m.joblib rows.csv -o out.csv",
    "predict m.joblib rows.csv -o out.parquet",
    "inspect m.joblib --nodes out.csv --draw out.svg --html out.html",
]
PREDICT_COMMAND = [sys.executable, "-m", "treec", "predict", "m.joblib", "rows.csv"]


def read_directory_contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def prepare_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, score = make_mixed_data()
    X.assign(y=score > 0).to_csv("rows.csv", index=False)
    assert not run_cli_in_process(
        *"train rows.csv --label y --max-depth 2 -o m.joblib".split()
    ).returncode


def write_stale_outputs(arguments):
    """Run the command, mark each output so that a rewrite shows, and return the file sizes."""
    assert run_cli_in_process(*arguments).returncode == 0
    output_paths = [Path(name) for name in read_directory_contents() if name != "rows.csv"]
    output_paths = [
        path for path in output_paths if arguments[0] == "train" or path.suffix != ".joblib"
    ]
    for path in output_paths:
        path.write_bytes(path.read_bytes() + b"old")
    return [path.stat().st_size for path in output_paths]


@pytest.mark.parametrize("command_line", WRITING_COMMANDS)
def test_full_disk_preserves_existing_files(command_line):
    sizes, original_contents = write_stale_outputs(command_line.split()), read_directory_contents()
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(sizes) - 10, original_limits[1]))
    try:
        process = run_cli_in_process(*command_line.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert process.returncode == 2
    assert process.stderr.startswith("treec: Cannot write") and process.stderr.count("\n") == 1
    assert read_directory_contents() == original_contents


@pytest.mark.parametrize("command_line", WRITING_COMMANDS)
def test_interrupt_preserves_existing_files(command_line, monkeypatch):
    write_stale_outputs(command_line.split())
    original_contents = read_directory_contents()
    monkeypatch.setattr(Path, "replace", lambda *_: signal.default_int_handler(2, None))
    assert run_cli_in_process(*command_line.split()).returncode == 130
    assert read_directory_contents() == original_contents


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_signal_during_scoring_leaves_no_files(signal_number):
    header, body = Path("rows.csv").read_bytes().split(b"\n", 1)
    Path("rows.csv").write_bytes(header + b"\n" + body * 3000)
    with subprocess.Popen(
        [*PREDICT_COMMAND, "-o", "out.csv"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(Path().glob(".treec-*")):
            time.sleep(0.005)
        process.send_signal(signal_number)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 128 + signal_number)
    assert sorted(map(str, Path().iterdir())) == ["m.joblib", "rows.csv"]


@pytest.mark.parametrize("module", ["typer", "numpy"])
def test_interrupt_during_import_prints_no_traceback(module):
    # The stub interrupts its own import and raises ImportError, as an extension module does.
    Path(f"{module}.py").write_text(
        "import signal\ntry: signal.raise_signal(signal.SIGINT)\nfinally: raise ImportError\n"
    )
    process = subprocess.run(
        PREDICT_COMMAND,
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (process.stderr, process.returncode) == (b"", 130)


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_stdout_on_full_disk_is_an_error():
    with Path("/dev/full").open("wb") as full_device:
        process = subprocess.run(
            PREDICT_COMMAND, stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert (process.returncode, process.stderr) == (
        2,
        "treec: Cannot write: No space left on device.\n",
    )


@pytest.mark.parametrize(
    "command_line",
    [
        "train rows.csv --label y -o rows.csv",
        "train rows.csv --label y -o link.csv",
        "predict m.joblib rows.csv -o link.csv",
        "predict m.joblib rows.csv -o model.csv",
        "predict m.joblib rows.csv --example other.csv -o other.csv",
        "inspect model.html --html model.html",
        "inspect m.joblib --example rows.csv --nodes link.csv",
        "inspect m.joblib --data rows.csv --nodes rows.csv",
        "compile model.onnx -t onnx",
    ],
)
def test_input_file_is_never_overwritten(command_line):
    Path("link.csv").symlink_to("rows.csv")
    Path("other.csv").write_bytes(Path("rows.csv").read_bytes())
    for name in ("model.csv", "model.html", "model.onnx"):
        Path(name).hardlink_to("m.joblib")
    original_contents = read_directory_contents()
    process = run_cli_in_process(*command_line.split())
    assert process.returncode == 2
    assert "is an input" in process.stderr or "treec did not write it" in process.stderr
    assert read_directory_contents() == original_contents
