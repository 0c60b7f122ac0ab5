"""Both ways of installing without ROS, used from outside the checkout."""

import json
import sys

import pytest
from helpers import copy_checkout, succeed


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    succeed(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def wheel(source, pip):
    succeed(pip, "wheel", "--no-deps", "--wheel-dir", source.parent, source)
    return next(source.parent.glob("*.whl"))


def git_url(source, pip):
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        succeed("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_package_runs_the_demo(environment, tmp_path, package):
    pip, out = environment / "pip", tmp_path / "elsewhere"
    succeed(pip, "uninstall", "--yes", "xview_localizer")
    succeed(pip, "install", package(copy_checkout(tmp_path / "source"), pip))
    (tmp_path / "source").rename(tmp_path / "gone")
    printed = succeed(environment / "xview", "demo", "--out", out, cwd=tmp_path)

    summary = json.loads((out / "summary.json").read_text())
    assert summary["states"]["tracking"] > 0.9
    assert summary["error"]["mean_m"] < 0.5
    assert summary["error"]["misleading_rows"] == 0
    assert f"without the map: {summary['error']['baseline_mean_m']:5.2f} m" in printed
    assert f"with the map:    {summary['error']['all_mean_m']:5.2f} m" in printed
    assert {"trajectory.csv", "trajectory.tum", "report.html", "reference.csv"} < {
        file.name for file in out.iterdir()
    }
