"""Every `sh` and `python` example in the docs runs, and prints what the `text` after it shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```(sh|python)\n([^`]*)```\n(?:\n<img.*\n)?(?:\n```text\n([^`]*)```)?")
NUMBER = re.compile(r"-?\d+\.?\d*(?:e-?\d+)?")
EXAMPLES = [
    pytest.param(*example, id=f"{page.name}-{index}")
    for page in PAGES
    for index, example in enumerate(EXAMPLE.findall(page.read_text("utf-8")))
]


def parse_line(line):
    return NUMBER.sub("#", line).split(), [float(number) for number in NUMBER.findall(line)]


@pytest.mark.parametrize(("language", "code", "expected_output"), EXAMPLES)
def test_example_prints_the_documented_output(language, code, expected_output, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    code = code.replace("cargo run --release --", "oneuron").replace("scripts/test", "")
    command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-W", "error", "-c", code]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    # Each search consumes the iterator, so the lines must come in order. Last digits differ between processors.
    printed = map(parse_line, process.stdout.splitlines())
    for line in expected_output.splitlines():
        if line.strip() not in ("", "…"):
            words, numbers = parse_line(line)
            assert (words, pytest.approx(numbers, rel=2e-3)) in printed, f"{line}\nis not in\n{process.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_has_no_unchecked_block_and_no_dead_link(page):
    text = page.read_text("utf-8")
    examples = EXAMPLE.findall(text)
    assert len(examples) == len(re.findall("```(?:sh|python)", text))
    assert sum(bool(expected_output) for *_, expected_output in examples) == text.count("```text")
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        headings = re.findall("^#+ (.*)", (page.parent / (path or page.name)).read_text("utf-8"), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]
