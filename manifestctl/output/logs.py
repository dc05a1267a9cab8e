"""A container's log line as text and as JSON."""

from manifestctl.findings import Json
from manifestctl.node.logs.container import LogLine
from manifestctl.output.style import safe


def line_text(line: LogLine, with_time: bool) -> str:
    text = "\t".join(map(safe, line.text.split("\t")))
    return f"{safe(line.time)} {text}" if with_time and line.time else text


def line_json(line: LogLine) -> Json:
    return {"time": line.time or None, "stream": line.stream or None, "text": line.text}
