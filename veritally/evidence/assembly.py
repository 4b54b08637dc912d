"""The two verifiers, each one file: the modules under verifier/, end to end, without their imports and exports."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from string import Template

VERIFIER = "verify-mesh-ledger.mjs"
VERIFIER_PAGE = "verify.html"

_HERE = Path(__file__).resolve().parent
_PAGE = _HERE / "verifier" / "page"
_OWN_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[^"]+)";\n', re.MULTILINE)
_NODE_HASHES = 'import { createHash } from "node:crypto";\n\n'


@cache
def verifier() -> bytes:
    """For Node. The opening comment of the command's own module opens the whole."""
    opening = _text(_HERE / VERIFIER).partition("\n\n")[0] + "\n"
    return (opening + _joined(_HERE / VERIFIER).replace(opening, "// The command line.\n")).encode()


@cache
def verifier_page() -> tuple[bytes, str]:
    """The page, and its Content-Security-Policy, which lets it run its own script and reach nothing."""
    worker = '\n"use strict";\n' + _joined(_PAGE / "hashes.mjs", _PAGE / "worker.mjs").replace(_NODE_HASHES, "")
    style, script = _text(_PAGE / "page.css"), _joined(_PAGE / "page.mjs")
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; worker-src blob:; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_text(_PAGE / "page.html")).substitute(policy=policy, style=style, script=script, worker=worker)
    return page.encode(), policy


def _joined(*programs: Path) -> str:
    """Each module once, after those that it imports. They share one scope, so no two may declare the same name."""
    modules: dict[Path, str] = {}

    def add(path: Path) -> None:
        text = _text(path)
        for imported in _OWN_IMPORT.findall(text):
            add((path.parent / imported).resolve())
        modules[path] = re.sub("^export ", "", _OWN_IMPORT.sub("", text), flags=re.MULTILINE).replace("\n\n\n", "\n\n")

    for program in programs:
        add(program)
    return "".join(f"\n// {f'{path.name} ':-<117}\n{text}" for path, text in modules.items())


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
