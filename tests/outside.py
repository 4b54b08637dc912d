"""Real programs that the tests run: our own command and server, and outside tools."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests" / "samples"
SHARED = ROOT.parent / "shared"
PROVIDER = ROOT / "tests" / "provider"
TOOLS = {
    "node": shutil.which("node"),
    # The same engine without the windows around it takes a third of the time.
    "chromium": shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser"),
    "libreoffice": shutil.which("soffice"),
    "hledger": shutil.which("hledger"),
    "initdb": max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb"),
    "redis-server": shutil.which("redis-server"),
    "oidc-provider": (PROVIDER / "node_modules" / "oidc-provider").exists(),
    "prlimit": hasattr(resource, "prlimit"),
    "setpriv": shutil.which("setpriv"),
    "redis": os.environ.get("VERITALLY_TEST_REDIS_URL"),
    "shared": (SHARED / "tools" / "check_chain.mjs").exists(),
}
COMMAND = [sys.executable, "-m", "veritally"]


def start(*arguments, command=COMMAND, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([*command, *map(str, arguments)], **pipes | options)


@contextmanager
def serving(verb="serve", *, may_log=False, **options):
    """A real server on a free loopback port. What it printed comes with it."""
    process, printed = start(verb, "--port", "0", **options), ""
    try:
        while "Ctrl+C" not in printed:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            printed += line
        yield SimpleNamespace(url=re.search(r"http://[0-9.:]+", printed)[0], printed=printed, process=process)
    finally:
        process.kill()
        _, logged = process.communicate()
    assert may_log or logged == ""


def http(url, body=None, key=None, headers=()):
    """The status and the body, parsed if it is JSON."""
    data = json.dumps(body).encode() if isinstance(body, dict | list) else body
    request = Request(url, data, dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {}))
    try:
        response = build_opener(ProxyHandler({})).open(request, timeout=60)
    except HTTPError as refusal:
        response = refusal
    with response:
        content = response.read()
    return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content.decode()


def check_chain(chain, path):
    """The verdict of the specification's own verifier."""
    command = [TOOLS["node"], SHARED / "tools" / "check_chain.mjs", chain, path]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
