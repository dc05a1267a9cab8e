"""Hold the model against a real kubelet, on generated pods or on given files. Exits 1 if they disagree.

python -m tests.lab.agreement --release 1.34.3 --seed 1 --count 5000 --keep DIR
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import choose_release
from tests.lab.generator import Generator

VERDICTS = Path(__file__).with_name("verdicts")
# More would pass the limit on the length of a command line.
PATHS_PER_COMMAND = 5000


def ask_kubelet(version, paths):
    """The kubelet's answer for each path, as `verdicts` prints it."""
    lines = []
    for start in range(0, len(paths), PATHS_PER_COMMAND):
        command = [sys.executable, VERDICTS, "--release", version, *paths[start : start + PATHS_PER_COMMAND]]
        lines += subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        if len(lines) < min(start + PATHS_PER_COMMAND, len(paths)):
            raise RuntimeError(f"the kubelet gave no answer for {paths[len(lines)]}")
    return dict(zip(paths, map(json.loads, lines), strict=True))


def disagreements(cases, release):
    """`cases` gives a name, a file's bytes and the kubelet's answer. The result says, by name, what differs."""
    wrong = {}
    by_uid, by_fingerprint = defaultdict(list), defaultdict(list)
    for name, content, answer in cases:
        manifest = Manifest(content, release, "node1")
        if manifest.verdict != answer["verdict"].replace("swallowed", "ignored"):
            reason = answer.get("error") or "; ".join(finding.message for finding in manifest.rejections)
            wrong[name] = f"{manifest.verdict}, but {answer['verdict']} by the kubelet: {reason}"
        elif "uid" in answer:
            by_uid[answer["uid"]].append((name, manifest.fingerprint))
            by_fingerprint[manifest.fingerprint].append((name, answer["uid"]))
    for groups, fault in ((by_uid, "predicts a restart against"), (by_fingerprint, "misses a restart against")):
        for members in groups.values():
            usual = Counter(value for _, value in members).most_common(1)[0][0]
            other = next(name for name, value in members if value == usual)
            wrong |= {name: f"{fault} {other}" for name, value in members if value != usual}
    return wrong


def write_files(folder, texts):
    paths = []
    for number, text in enumerate(texts):
        paths.append(folder / f"{number}.yaml")
        paths[-1].write_text(text, "utf-8")
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="default: generated pods")
    parser.add_argument("--release", default="1.34.3")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--sweep", action="store_true", help="give every field every sample value, one at a time")
    parser.add_argument("--keep", type=Path, help="a folder for the generated files")
    arguments = parser.parse_args()
    release, _ = choose_release(arguments.release)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        generator = Generator(arguments.seed, release)
        texts = generator.sweep() if arguments.sweep else generator.texts(arguments.count)
        paths = arguments.files or write_files(folder, texts)
        answers = ask_kubelet(arguments.release, paths)
        wrong = disagreements(((path, path.read_bytes(), answer) for path, answer in answers.items()), release)
    for path, reason in wrong.items():
        print(path, ascii(reason[:400])[1:-1])
    uids = Counter(answer["uid"] for answer in answers.values() if "uid" in answer)
    twins = sum(count for count in uids.values() if count > 1)
    print(f"{release}: {len(paths) - len(wrong)} of {len(paths)} agree; {uids.total()} accepted, {twins} share a uid")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
