"""What the README shows is what the library prints, and its figures are the benchmarks' own."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def test_each_example_prints_the_output_under_it(capsys):
    examples, names = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", README, re.S), {}
    assert len(examples) == README.count("```python")
    for code, output in examples:
        exec(code, names)
        assert capsys.readouterr().out == output


def test_each_speed_up_stands_in_the_benchmarks():
    benchmarks = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    quoted = re.findall(r"\| ([\d.]+) \|\n", README)
    assert quoted
    assert set(quoted) <= set(re.findall(r"\| +([\d.]+) +(?=\|)", benchmarks))
