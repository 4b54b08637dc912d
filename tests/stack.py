"""A whole installation on loopback, with a PostgreSQL and a Redis of its own, in a temporary folder."""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import requests

from tests.outside import COMMAND, TOOLS

CELERY = [sys.executable, "-m", "celery", "--quiet", "-A", "veritally.celery"]
# PostgreSQL refuses to run as root.
AS_POSTGRES = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
PASSWORD = "correct horse battery"
_SETTINGS = "VERITALLY_|CELERY_|DATABASE_URL|DJANGO_|PG"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, what, seconds=120):
    """What the condition gives, once that is true. The time allowed only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return found


def session(key=None):
    client = requests.Session()
    client.trust_env = False
    client.headers.update({"Authorization": f"Bearer {key}"} if key else {})
    return client


def submit(client, url, files=None, **fields):
    """Post a form as a browser would, without following the redirect."""
    fields["csrfmiddlewaretoken"] = client.cookies["csrftoken"]
    return client.post(url, fields, files=files, allow_redirects=False, timeout=120)


def signed_in(url, email):
    client = session()
    client.get(f"{url}/login")
    assert submit(client, f"{url}/login", username=email, password=PASSWORD).status_code == 302
    return client


def children(pid):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text(errors="replace"):
                yield int(status.parent.name)


class Stack:
    def __init__(self, folder):
        self.folder, self.processes, self._commands = folder, {}, {}
        self.password, self.port = secrets.token_hex(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not re.match(_SETTINGS, name)}
        self.environment = inherited | {"VERITALLY_HOME": str(folder / "home")}

    def start(self, name, command=None, **options):
        """Without a command, start again what ran under this name."""
        command, options = self._commands[name] = (command, options) if command else self._commands[name]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                env=self.environment,
                start_new_session=True,
                **{"stdout": subprocess.DEVNULL, "stderr": log} | options,
            )
        return self.processes[name]

    def kill(self, name):
        """`kill -9` a process of this stack and all that it started. Gives whether it was still running."""
        process = self.processes[name]
        if process.poll() is not None:
            return False
        # PostgreSQL's children each leave its process group.
        for pid in list(children(process.pid)) if name == "postgresql" else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return process.wait() == -signal.SIGKILL

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def run(self, *arguments, command=COMMAND, stdin="", **environment):
        options = {"capture_output": True, "text": True, "input": stdin, "env": self.environment | environment}
        return subprocess.run([*command, *map(str, arguments)], check=False, **options)

    def output(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout.strip()

    def database_url(self, role, name="veritally"):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{self._database_port}/{name}"

    def add_postgresql(self, *settings):
        """With the database `veritally`, its `owner`, and a plain role `app`."""
        data, password_file, self._database_port = self.folder / "postgresql", self.folder / "password", free_port()
        password_file.write_text(self.password)
        data.mkdir(exist_ok=True)
        for path in (self.folder, data, password_file) if AS_POSTGRES else ():
            shutil.chown(path, "postgres")
        initdb = Path(TOOLS["initdb"]).resolve()
        options = ["-U", "root", "-A", "scram-sha-256", "-E", "UTF8", "--locale", "C", "--no-sync"]
        subprocess.run(
            [initdb, data, "--pwfile", password_file, *options], check=True, capture_output=True, **AS_POSTGRES
        )
        settings = ["listen_addresses=127.0.0.1", f"port={self._database_port}", "unix_socket_directories=", *settings]
        self.start(
            "postgresql", [initdb.with_name("postgres"), "-D", data, *(f"-c{s}" for s in settings)], **AS_POSTGRES
        )
        self.await_postgresql()
        with psycopg.connect(self.database_url("root", "postgres"), autocommit=True) as server:
            for role in ("owner", "app"):
                server.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{self.password}'")
            server.execute("CREATE DATABASE veritally OWNER owner")
        self.environment["DATABASE_URL"] = self.database_url("app")

    def await_postgresql(self):
        def answers():
            if self.processes["postgresql"].poll() is not None:  # It will not start until its old children are gone.
                self.start("postgresql")
            with suppress(psycopg.OperationalError), psycopg.connect(self.database_url("root", "postgres")):
                return True

        until(answers, "PostgreSQL")

    def as_owner(self, *arguments):
        return self.output(*arguments, DATABASE_URL=self.database_url("owner"))

    def add_celery(self, workers):
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--requirepass", self.password, "--save", ""]
        self.start("redis", [TOOLS["redis-server"], *options], cwd=self.folder)
        self.environment["CELERY_BROKER_URL"] = f"redis://:{self.password}@127.0.0.1:{port}/0"
        self.start("beat", [*CELERY, "beat"])
        for name in workers:
            alone = ["--without-mingle", "--without-gossip"]
            self.start(name, [*CELERY, "worker", "--concurrency", "1", "--hostname", name.replace(" ", "-"), *alone])

    def add_server(self, *options, **process_options):
        self.start("server", [*COMMAND, "serve", "--port", self.port, *options], **process_options)
        self.await_server()

    def await_server(self):
        def answers():
            assert self.processes["server"].poll() is None, self.log("server")
            with suppress(requests.ConnectionError), session() as client:
                return client.get(f"{self.url}/healthz", timeout=120).ok

        until(answers, "the server")


@contextmanager
def stack():
    with tempfile.TemporaryDirectory(prefix="veritally-stack-") as folder:
        running = Stack(Path(folder))
        try:
            yield running
        finally:
            for name, process in reversed(running.processes.items()):
                if name == "postgresql":  # Asked to quit at once, it still gives back its shared memory.
                    process.send_signal(signal.SIGQUIT)
                    process.wait()
                running.kill(name)
