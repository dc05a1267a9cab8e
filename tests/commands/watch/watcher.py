"""Runs the real `watch` and collects its lines."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time

from tests.support import MANIFESTCTL, ROOT, manifestctl, wait_until

UNIT = ROOT / "contrib/systemd/manifestctl-watch.service"


class Watcher:
    """A context manager that is entered once the first line is there. `times` are those of the lines' arrival."""

    def __init__(self, *arguments, output="json", program=MANIFESTCTL, **options):
        self.lines, self.times = [], []
        self._parse = json.loads if output == "json" else str.rstrip
        self._command = [*program, "watch", "-o", output, *map(str, arguments)]
        self._options = options

    def __enter__(self):
        self._errors = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            **self._options,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._wait(lambda: self.lines)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        with self._errors:
            assert "Traceback" not in self.errors, self.errors

    def _read(self):
        with self.process.stdout as stream:
            for line in stream:
                self.times.append(time.monotonic())
                self.lines.append(self._parse(line))

    def _wait(self, condition):
        def found():
            is_running = self._reader.is_alive()
            result = condition()
            assert result or is_running, f"watch has ended: {self.errors}"
            return result

        try:
            return wait_until(found)
        except AssertionError as error:
            raise AssertionError("\n".join(map(str, [error, *self.lines[-10:]]))) from None

    @property
    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def expect(self, since=0, **keys):
        """The first line from number `since` on that has these values."""
        return self._wait(lambda: next((line for line in self.lines[since:] if keys.items() <= line.items()), None))

    def expect_text(self, text):
        self._wait(lambda: any(text in line for line in self.lines))

    def wait_for_silence(self, seconds):
        start = time.monotonic()
        while (left := max(start, self.times[-1]) + seconds - time.monotonic()) > 0:
            time.sleep(left)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        code = self.process.wait(60)
        self._reader.join()
        return code


def operations(lines, when):
    return [operation for line in lines if line["when"] == when for operation in line["operations"]]


def shell(script, directory, **environment):
    subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env={"PATH": os.environ["PATH"], "TERM": "xterm", **{name: str(value) for name, value in environment.items()}},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        check=True,
        timeout=120,
    )


def put(directory, name, text):
    (staged := directory.parent / "staged").write_text(text)
    staged.rename(directory / name)


def validated(directory):
    """A fresh `validate` in the form of the first and the last line."""
    files = json.loads(manifestctl("validate", "-o", "json", directory).stdout)["files"]
    names = [os.path.basename(file["path"]) for file in files]
    return {
        "files": [
            {"file": name, **{key: file[key] for key in ("verdict", "pod", "fingerprint")}}
            for name, file in zip(names, files, strict=True)
        ],
        "findings": [
            {"file": name, **finding} for name, file in zip(names, files, strict=True) for finding in file["findings"]
        ],
    }
