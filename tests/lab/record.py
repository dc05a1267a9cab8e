"""Record what real kubelets make of the cases in a .jsonl file, and add files to it as new cases.

python -m tests.lab.record tests/cases/probes.jsonl --release 1.34.3 [--release ...] [--add FILE...]
"""

import argparse
import base64
import json
import tempfile
from pathlib import Path

from tests.lab.agreement import ask_kubelet


def read_cases(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def content_of(case, folder):
    """`folder` is that of the .jsonl file."""
    if "file" in case:
        return (folder / case["file"]).read_bytes()
    return case["text"].encode() if "text" in case else base64.b64decode(case["base64"])


def new_case(path):
    content = path.read_bytes()
    try:
        return {"name": path.stem, "text": content.decode(), "kubelet": {}}
    except UnicodeDecodeError:
        return {"name": path.stem, "base64": base64.b64encode(content).decode(), "kubelet": {}}


def record(cases, folder, version):
    """Only the verdict and the start of the uid are kept: the kubelet's sentences are not ours."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{number}.yaml") for number in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            path.write_bytes(content_of(case, folder))
        for case, answer in zip(cases, ask_kubelet(version, paths).values(), strict=True):
            uid = {"uid": answer["uid"][:12]} if "uid" in answer else {}
            case["kubelet"][version.rpartition(".")[0]] = {"verdict": answer["verdict"], **uid}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--release", action="append", required=True, help="a full version; may be repeated")
    parser.add_argument("--add", nargs="+", type=Path, default=[], metavar="FILE")
    arguments = parser.parse_args()
    cases = [*read_cases(arguments.cases), *map(new_case, arguments.add)]
    for version in arguments.release:
        record(cases, arguments.cases.parent, version)
    arguments.cases.write_text("".join(f"{json.dumps(case)}\n" for case in cases), "utf-8")


if __name__ == "__main__":
    main()
