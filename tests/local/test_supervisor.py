import re
import subprocess
import sys

import pytest

from retainer.local.demo_token import users_token
from retainer.local.processes import Child
from retainer.local.supervisor import Supervisor
from retainer.schemas.errors import RetainerError

FAILING = ["sh", "-c", "echo no room; exit 4"]


def test_pauses_grow_and_start_afresh_after_a_steady_run(tmp_path):
    child, told, now = Child("it", FAILING, tmp_path / "log"), [], [0]
    supervisor = Supervisor(child, told.append, lambda: now[0])
    child.process.wait()
    with pytest.raises(RetainerError, match="no room"):
        supervisor.check()

    supervisor.restarts, pauses = True, []
    for ran_s in (0, 0, 0, 0, 0, 0, 0, 0, 600):
        (dead := child.process).wait()
        now[0] += ran_s
        supervisor.check()
        pauses.append(
            int(re.search(r"status 4, and starts again in (\d+) s.*\n +no room", told[-1])[1])
        )
        for step_s, is_restarted in ((pauses[-1] - 0.5, False), (0.5, True)):
            now[0] += step_s
            supervisor.check()
            assert (child.process is not dead) == is_restarted
    child.process.wait()
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60, 1]


def test_a_child_runs_without_its_log(tmp_path):
    (tmp_path / "logs").touch()
    child = Child("it", FAILING, tmp_path / "logs" / "it.log")
    assert (child.process.wait(), child.last_line()) == (4, "")


def test_the_demo_takes_the_token_from_the_environment_before_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert users_token() is None
    (tmp_path / "retainer.toml").write_text('[dashboard]\ntoken = "short"')
    with pytest.raises(RetainerError, match=r"dashboard\.token"):
        users_token()
    monkeypatch.setenv("RETAINER_DASHBOARD__TOKEN", "long-enough-to-be-one")
    assert users_token() == "long-enough-to-be-one"


def test_children_start_while_grpc_is_at_work(tmp_path):
    """Three at once, as the race shows only on a busy machine."""
    command = [sys.executable, "-m", "tests.local.forks", tmp_path / "log"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [run.communicate()[0] for run in runs] == ["{0}\n"] * 3
