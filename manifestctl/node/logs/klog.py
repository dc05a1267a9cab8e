"""One entry of a kubelet's log, in klog's text form whichever form it was written and shipped in."""

import json
import re
import time
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

HEADER = re.compile(r"[IWEF](0[1-9]|1[0-2])(\d\d) (\d\d):(\d\d):(\d\d(?:\.\d+)?)")
ESCAPES = re.compile(r'\\+(["\\])')
# journalctl -o json, Docker's files and log shippers wrap the entry in an object.
WRAPPERS = ("MESSAGE", "log", "message", "Message", "textPayload", "jsonPayload")
DAY = 86400
DAYS_BEFORE = (0, 0, *accumulate((31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30)))
YEAR = 366 * DAY


class KlogEntry(NamedTuple):
    """`moment` is in seconds of the year on the node's clock, as klog gives no more. `text` has no escapes."""

    moment: float | None
    text: str

    @property
    def message(self) -> str:
        """Without klog's header."""
        return self.text.partition("] ")[2] if HEADER.match(self.text) else self.text


def parse(line: str) -> KlogEntry:
    header, brace = HEADER.search(line), line.find('{"')
    if brace >= 0 and (not header or brace < header.start()):
        with suppress(ValueError, RecursionError, OverflowError, OSError):
            return _from_json(json.JSONDecoder().raw_decode(line, brace)[0])
    return _from_text(line[header.start() :] if header else line)


def _from_text(text: str) -> KlogEntry:
    header = HEADER.match(text)
    return KlogEntry(_moment(*map(float, header.groups())) if header else None, ESCAPES.sub(r"\1", text.strip()))


def moment_of(epoch: float) -> float:
    return _moment(*time.localtime(epoch)[1:6]) + epoch % 1


def elapsed(earlier: float | None, later: float | None) -> float | None:
    """Seconds from one moment to another, also across New Year."""
    return None if earlier is None or later is None else (later - earlier + YEAR / 2) % YEAR - YEAR / 2


def _moment(month: float, day: float, hour: float, minute: float, second: float) -> float:
    return (DAYS_BEFORE[int(month)] + day - 1) * DAY + hour * 3600 + minute * 60 + second


def _from_json(fields: dict[str, Any]) -> KlogEntry:
    if "msg" not in fields:
        inner = next((fields[key] for key in WRAPPERS if key in fields), None)
        if isinstance(inner, dict):
            return _from_json(inner)
        if isinstance(inner, str):
            return parse(inner)
        raise ValueError("no log entry")
    pairs = (f"{key}={_value(value)}" for key, value in fields.items() if key not in ("ts", "caller", "msg", "v"))
    header = ""
    if isinstance(stamp := fields.get("ts"), int | float):
        # The kubelet counts milliseconds, and some shippers turn them into seconds.
        seconds = stamp / 1000 if stamp > 1e11 else stamp
        clock = f"{time.strftime('%m%d %H:%M:%S', time.localtime(seconds))}.{int(seconds % 1 * 1e6):06}"
        header = f"{'I' if 'v' in fields else 'E'}{clock} {fields.get('caller', '')}] "
    return _from_text(f'{header}"{str(fields["msg"]).strip()}" {" ".join(pairs)}')


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_value, value))}]"
    if isinstance(value, dict) and value.keys() == {"name", "namespace"}:
        return f'"{value["namespace"]}/{value["name"]}"'
    return f'"{value}"'
