#!/usr/bin/env python3
"""Check one evidence pack with the Node verifier and with verify.html, and compare them. It needs Linux and Chromium.

    verifier.py                 # 1,000,000 calls
    verifier.py 100000
    verifier.py --pack FILE     # a pack that you already have

The page is timed from the choice of the zip to its verdict. Node is given the folder, already unzipped. The goal is
at most three times Node's time, and under 1 GB. On a busy machine, go by processor time.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from measuring import new_books, run
from playwright.sync_api import sync_playwright

MOST_RATIO, MOST_MEGABYTES = 3, 1000


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.processor_seconds:.1f} s of processor time, {self.megabytes:,} MB"


def make_pack(folder: Path, calls: int) -> Path:
    usage, pack = folder / "calls.csv", folder / "pack.zip"
    with usage.open("wb") as file:
        subprocess.run([sys.executable, Path(__file__).with_name("make_usage.py"), str(calls)], stdout=file, check=True)
    with new_books(folder, None) as books:
        books.run("import", usage)
        books.run("export", "evidence", "-o", pack)
    return pack


def with_node(unpacked: Path) -> Cost:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    checked = run("node", unpacked / "verify-mesh-ledger.mjs", "--pack", unpacked)
    return Cost(checked.seconds, used() - before, checked.megabytes)


def with_page(page_file: Path, pack: Path) -> Cost:
    """Memory is the peak, over time, of the proportional set sizes of all the browser's processes added up."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page, session = browser.new_page(offline=True), browser.new_browser_cdp_session()
        page.goto(page_file.as_uri())

        def processes() -> dict[int, float]:
            return {each["id"]: each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"]}

        before, sizes, done = processes(), [0], threading.Event()

        def watch() -> None:
            while not done.wait(0.25):
                sizes.append(sum(kilobytes(list(before))) // 1024)

        threading.Thread(target=watch, daemon=True).start()
        started = time.perf_counter()
        page.set_input_files("input[type=file]", pack)
        page.wait_for_function("() => document.getElementById('verdict').textContent", polling=100, timeout=0)
        seconds, after = time.perf_counter() - started, processes()
        done.set()
        if page.text_content("#verdict") != "INTACT":
            sys.exit(page.inner_text("#outcome"))
        sizes.append(sum(kilobytes(list(after))) // 1024)
        return Cost(seconds, sum(used - before.get(id, 0) for id, used in after.items()), max(sizes))


def kilobytes(process_ids: list[int]) -> Iterator[int]:
    for id in process_ids:
        with suppress(FileNotFoundError, ProcessLookupError):
            yield from map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{id}/smaps_rollup").read_text(), re.MULTILINE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("calls", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--pack", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        pack, unpacked = options.pack or make_pack(Path(name), options.calls), Path(name, "unpacked")
        with zipfile.ZipFile(pack) as archive:
            archive.extractall(unpacked)
            size = sum(member.file_size for member in archive.infolist())
        print(f"Pack: {pack.stat().st_size / 1e6:.0f} MB, {size / 1e6:.0f} MB unpacked; {os.cpu_count()} cores")
        print(f"Node: {(node := with_node(unpacked))}")
        print(f"Page: {(page := with_page(unpacked / 'verify.html', pack))}")
    ratio, processor_ratio = page.seconds / node.seconds, page.processor_seconds / node.processor_seconds
    met = ratio <= MOST_RATIO and page.megabytes < MOST_MEGABYTES
    print(f"Ratio: {ratio:.2f}, and {processor_ratio:.2f} by processor time. The goal is {'met' if met else 'missed'}.")


if __name__ == "__main__":
    main()
