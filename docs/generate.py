"""Writes the files that derive from the typed settings. `make generated` runs it."""

import json
import textwrap
from pathlib import Path

from xview_localizer.config import parameters

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Made from xview_localizer/config.py by `make generated`."


def default_yaml() -> str:
    lines, group = [f"# {NOTICE}", "/**:", "  ros__parameters:"], ""
    for name, field in parameters():
        parent, _, leaf = name.rpartition(".")
        if parent != group:
            lines.append(f"    {(group := parent)}:")
        indent = " " * (6 if parent else 4)
        lines += [f"{indent}# {line}" for line in textwrap.wrap(field.description or "", 90)]
        lines.append(f"{indent}{leaf}: {json.dumps(field.default)}")
    return "\n".join([*lines, ""])


def reference_page() -> str:
    rows = [
        f"| `{name}` | `{json.dumps(f.default)}` | {f.description} |" for name, f in parameters()
    ]
    return "\n".join(
        [
            f"<!-- {NOTICE} -->",
            "# Parameters\n",
            "The node takes these as ROS parameters, and also `map`: a path, or a list of paths.",
            "Commands take the same file as `--config`, or plain YAML with nested or dotted names.",
            "Unknown names and values out of range are refused. See `config/default.yaml`.\n",
            "| Name | Default | Meaning |",
            "|---|---|---|",
            *rows,
            "",
        ]
    )


FILES = {"config/default.yaml": default_yaml, "docs/parameters.md": reference_page}

if __name__ == "__main__":
    for path, make in FILES.items():
        (ROOT / path).write_text(make())
