"""Runs the manual's examples: on each page, in order, in an empty folder.

A ```python block is run. A ```toml block is saved if its first line is `# NAME.toml`. A ```sh
block is run by bash; mark one that must not run as ```shell.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests import forking

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|toml|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PLAIN_COMMAND = re.compile(r"""netsim( +([\w./=:,%+-]+|'[^']*'|"[^"$`\\!]*"))+( +#.*)? *""")


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def run_in_shell(text, folder, forks):
    """With `forks`, commands that ask nothing of bash but its quotes are spared their start-up."""
    lines = text.replace("\\\n", "").splitlines()
    if forks and all(map(PLAIN_COMMAND.fullmatch, lines)):
        runs = (forking.run(["-m", *shlex.split(line, comments=True)], folder) for line in lines)
    else:
        runs = [subprocess.run(["bash", "-ec", text], capture_output=True, text=True, timeout=300)]
    for done in runs:
        assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch, fork_server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {"__name__": "example"}
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "sh":
            run_in_shell(text, tmp_path, forks=page.name != "README.md")
        elif named := re.match(r"# (\S+\.toml)\n", text):
            Path(named[1]).write_text(text)


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_first_page_leads_to_every_other():
    first = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"]({page_name(page)})" not in first] == []


def test_the_reference_is_current():
    for name, page in runpy.run_path(str(ROOT / "docs/generate_reference.py"))["PAGES"].items():
        assert page() == (ROOT / "docs" / name).read_text("utf-8"), "run `make reference`"


def test_the_public_api_is_typed(tmp_path):
    (tmp_path / "user.py").write_text(
        "import netsim\nfrom netsim import mqtt\n"
        "reveal_type(netsim.run('x').packets.sent)\nmqtt.replay('j', centre=1)\n"
    )
    # Other libraries' types are most of mypy's work, and `make lint` checks netsim against them.
    options = "--config-file=", "--no-site-packages", f"--cache-dir={os.devnull}"
    call = [sys.executable, "-m", "mypy", "--follow-imports=silent", *options, tmp_path / "user.py"]
    said = subprocess.run(call, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.search(r'Revealed type is "(builtins.)?int"', said)
    assert 'Argument "centre" to "replay" has incompatible type' in said
