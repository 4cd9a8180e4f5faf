import os
import re
import subprocess
import sys

import pytest

from gradwalk.nn.cli import main


def run(capsys, *options):
    assert main(["xor", *map(str, options)]) == 0
    return capsys.readouterr().out


def test_xor_prints_both_passes_trains_and_writes_its_files(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run(capsys)
    forward, backward = printed.split("Backward pass")
    assert all(figure in forward for figure in ("0.6670", "0.3799", "0.4748", "0.5090", "0.2411"))
    assert all(figure in backward for figure in ("-0.2454", "-0.01653", "-0.03339", "0.04971"))
    outputs = list(map(float, re.findall(r"\] → ([\d.]+)  \(", printed)))
    assert outputs == pytest.approx([0.00661356, 0.98928134, 0.9892054, 0.01548679], abs=1e-6)
    assert re.search(r"epoch 100 +loss 0.242629", printed)
    written = {path.name: path.read_text("utf-8") for path in (tmp_path / "gradwalk-out").iterdir()}
    assert set(written) == {"xor.svg", "xor.html", "xor-training.html"}
    assert "∇ −0.0165" in written["xor.svg"]


@pytest.mark.parametrize("example", ["1,0", "10", "[1, 0]", "2"])
def test_options_choose_the_pass(capsys, tmp_path, example):
    out = tmp_path / "a" / "b"
    printed = run(capsys, "--example", example, "--hidden", 2, "--epochs", 0, "--out", out)
    assert "2-2-1 sigmoid net, on [1, 0] → 1" in printed
    assert (out / "xor.svg").exists()


def test_the_seed_and_the_rate_change_the_result(capsys, tmp_path):
    settings = [(), ("--seed", 2), ("--lr", 0.5)]
    runs = [run(capsys, "--epochs", 2, "--out", tmp_path, *options) for options in settings]
    assert len({re.search(r"\[1, 1\] → \S+", printed)[0] for printed in runs}) == 3


@pytest.mark.parametrize(
    "options",
    [
        "--example 2,2",
        "--hidden 0",
        "--hidden 1000000",
        "--lr nan",
        "--lr -1",
        "--seed x",
        "--epochs 1.5",
        "--epochs -1",
        "--epochs 99999999999999999999",
        "--colour red",
        "--out taken",
    ],
)
def test_a_bad_option_gets_one_line_and_status_2(capsys, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    with pytest.raises(SystemExit) as stop:
        main(["xor", *options.split()])
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out, printed.err.count("\n")) == (2, "", 1)
    assert options.split()[0] in printed.err
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_it_runs_without_dot_into_a_pipe_that_is_not_unicode(tmp_path):
    code = "from gradwalk.nn.cli import main; main(['xor', '--epochs', '1'])"
    environment = os.environ | {"PATH": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "σ·(1-σ)" in done.stdout.decode()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only text in a name")
def test_a_folder_whose_name_is_not_valid_text_is_written_and_named(capsys, tmp_path):
    out = tmp_path / os.fsdecode(b"caf\xe9")
    assert "xor-training.html" in run(capsys, "--epochs", 0, "--out", out)
    assert (out / "xor.svg").exists()
