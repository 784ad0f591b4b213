#!/usr/bin/env python3
"""Prints the licences and notices of the crates that are linked into the binary."""

import json
import os
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")
RULE = "=" * 79


def cargo(*arguments: str) -> str:
    command = [os.environ.get("CARGO", "cargo"), *arguments, "--locked"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def linked() -> set[tuple[str, str]]:
    """Each crate's name and version."""
    edges = "--edges=normal,no-proc-macro"
    tree = cargo("tree", "--package=tentpeg", edges, "--prefix=none")
    lines = (line.split() for line in tree.splitlines() if line)
    return {(words[0], words[1].removeprefix("v")) for words in lines}


def notices(crate: Path) -> list[str]:
    """A crate that bundles C code has that code's licence in a directory below."""
    own = (it for it in crate.iterdir() if it.name.upper().startswith(NOTICE_NAMES))
    files = sorted(it for it in [*own, *crate.glob("*/**/LICENSE*")] if it.is_file())
    return [file.read_text(errors="replace").strip() for file in files]


def main() -> None:
    host = cargo("version", "--verbose").split("host: ")[1].split()[0]
    metadata = cargo("metadata", "--format-version=1", f"--filter-platform={host}")
    wanted = linked()
    users: dict[str, list[str]] = defaultdict(list)
    print("Tentpeg is built with these crates, under these licences. The source of")
    print("each is on crates.io, under its name and version. Their notices follow.\n")
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and (crate["name"], crate["version"]) in wanted:
            name = f"{crate['name']} {crate['version']}"
            print(f"{name}: {crate['license']}")
            for text in dict.fromkeys(notices(Path(crate["manifest_path"]).parent)):
                users[text].append(name)
    for text, names in users.items():
        print("", RULE, *names, RULE, text, sep="\n")


if __name__ == "__main__":
    main()
