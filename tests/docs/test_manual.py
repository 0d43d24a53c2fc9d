"""The manual's commands, settings and links are true."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
from typer.main import get_command

from retainer.cli import load_commands
from retainer.kafka.decoder import Decoder
from retainer.kafka.message_types import input_types
from retainer.local.processes import Child
from retainer.schemas.days import clock_ms
from retainer.schemas.outputs import Score
from retainer.settings.load import parse_settings
from retainer.settings.root import Settings
from retainer.stream.metrics import Metrics
from tests.builders import record
from tests.deployment import environment

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.slow
def test_the_own_files_page_from_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = environment(RETAINER_TRAINING__MAX_EPOCHS=1)
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    up, printed = None, ""
    try:
        for block in blocks(DOCS / "own-files.md", "sh"):
            if block.strip() == "retainer up":
                up = Child("up", block.split(), tmp_path / "up.log", env)
                up.wait_for_line("Retainer is up")
                continue
            done = subprocess.run(["sh", "-ec", block], env=env, capture_output=True, text=True)
            assert done.returncode == 0, block + done.stdout + done.stderr
            printed += done.stdout
    finally:
        if up:
            up.stop()
    assert "Sent 1 message" in printed
    assert len((tmp_path / "scores.csv").read_text().splitlines()) > 1000


@each_page
def test_commands_and_their_options_exist(page):
    shown = re.findall(r"(?:^|`)retainer ([a-z][^`\n#|>]*)", page.read_text(), re.M)
    for words in map(shlex.split, (line.rstrip("\\") for line in shown)):
        command = get_command(load_commands())
        while hasattr(command, "commands") and words and not words[0].startswith(("-", "…")):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {
            word.strip("[]") for word in words if word.lstrip("[").startswith("--")
        } <= known | {"--help"}


@each_page
def test_settings_shown_are_valid(page):
    for block in blocks(page, "toml"):
        assert parse_settings(tomllib.loads(block)) != Settings()


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    schema = Settings.model_json_schema()
    names = {
        name for of in (schema, *schema["$defs"].values()) for name in of.get("properties", ())
    }
    assert [name for name in names if not re.search(rf"[`.\[]{name}\b", manual)] == []


def test_every_metric_is_in_the_manual():
    page = (DOCS / "operations.md").read_text()
    ours = [
        m.name.removeprefix("retainer_")
        for m in Metrics().registry.collect()
        if "retainer" in m.name
    ]
    assert [name for name in ours if f"`{name}" not in page] == []


def test_the_example_messages_decode():
    event, score = blocks(DOCS / "messages.md", "json")
    assert msgspec.json.decode(event, type=input_types(Settings())["calls"]).out_calls == 4
    assert (
        msgspec.json.decode(score, type=Score).churn.version
        == json.loads(score)["churn"]["version"]
    )


def test_the_example_record_is_one_call():
    [text] = blocks(DOCS / "records.md", "json")
    sent = record("retainer.records.calls", text.encode())
    [records] = Decoder(Settings()).decode([[sent]], clock_ms()).changes.records.values()
    assert records.amounts.tolist() == [[1000, 60_000, 0, 0]]
