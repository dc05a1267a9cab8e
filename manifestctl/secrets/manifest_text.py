"""Finds the secrets in the text of a manifest, a patch or a wrapper, in YAML or JSON.

It does not parse, since a file with findings often cannot be parsed. It follows indentation and brackets to learn which
key a value has, and what it cannot place is a secret.
"""

import re
from collections.abc import Iterator

from manifestctl.enums import StrEnum
from manifestctl.secrets.arguments import (
    SCRIPT_FLAG,
    SENSITIVE_NAME,
    argument_secrets,
    script_secrets,
    unquoted,
    value_secrets,
    word_secrets,
)
from manifestctl.secrets.fields import (
    FREE_MAPPINGS,
    NAMING_LISTS,
    field_secrets,
    label_secrets,
    name_secrets,
    pod_keys,
)
from manifestctl.secrets.harmless import is_ordinary, is_path, is_url, looks_random, url_secrets
from manifestctl.secrets.spans import Secret, Suspicion, whole

# The configs that have no field for a secret.
PUBLIC_KINDS = (
    r"Policy|PodSecurityConfiguration|(?:Admission|Authentication|Authorization|EgressSelector|Tracing|KubeScheduler"
    r"|KubeProxy|LeaderMigration|WebhookAdmission|ResourceQuota)?Configuration"
)
PUBLIC_HEADER = re.compile(rf"{PUBLIC_KINDS}|(?:audit|kubescheduler\.config)\.k8s\.io/\w+")
QUOTED = r""""(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?"""
LINE_START = re.compile(r"(?P<indent>[\s\u200b\ufeff]*)(?P<dashes>(?:[-\u2010-\u2015\u2212\u2022](?:\s+|$))*)")
KEY = re.compile(r"""(?:"([^"\\]{0,400})"|'([^']{0,400})'|([^\s"'#\[\]{}=:,&*-][^"'#=:\[\]{},]{0,400}))\s{0,9}:""")
# One of Pod's keys that has lost its colon, the space after that, or the space after its dash.
DAMAGED_KEY = re.compile(r"-?([a-zA-Z]{2,60})(?:[:=]\s*|\s+|$)")
PROPERTIES = re.compile(r"\s*(?:(?:&[\w-]{1,40}|!!\w{1,12})(?:\s+|$)){0,2}")
BLOCK_HEADER = re.compile(r"[|>][-+0-9]{0,2}")
COMMENT = re.compile(r"(?<!\S)#")
FLOW_SCALAR = re.compile(rf"{QUOTED}|(?:\$?\{{\{{[^{{}}]{{0,80}}\}}\}}|\$\{{\w{{1,64}}\}}|\s(?!#)|[^\s\[\]{{}},])+")
# In a comment, what follows these words is taken for a secret.
CUE = re.compile(
    r"""(?i)(?:token|secret|passw(?:or)?d|passphrase|pwd|key|\bvalue|\bpin)["']?(?:\s*[:=]|\s+(?:is|was)\b|\s+(?=\S+$))"""
    r"|\bBearer\s|--[\w-]{0,40}(?:token|secret|pass|key)[\w-]{0,40}\s"
)
COMMENTED_KEY = re.compile(r"""#+(?=\s*(?:- )?(?!manifestctl:)(?:["'{\[]|[a-z][\w./-]*:\s))""")
# RKE2 and k3s list flags under these keys, with or without their dashes.
BARE_FLAGS = re.compile(r"(?:kube[a-z-]{1,40}|etcd)-arg\+?")
COMMAND_KEYS = ("command", "args", "$deleteFromPrimitiveList/command")


class Holds(StrEnum):
    """What the values below a key are."""

    FIELDS = "fields"
    PUBLIC = "the fields of a config that has none for a secret"
    ARGUMENTS = "a command line"
    LABELS = "values under keys that the user chooses"
    SECRETS = "nothing that can be shown"


class Level:
    """An open key or bracket. `name` is that of the list item being read, and `previous` its last argument."""

    def __init__(self, indent: int, key: str, parent: "Level | None", holds: Holds, bracket: str = "") -> None:
        self.indent, self.key, self.parent, self.holds, self.bracket = indent, key, parent or self, holds, bracket
        self.is_in_brackets: bool = bool(bracket) or (parent is not None and parent.is_in_brackets)
        self.name = ""
        # Once a key has its value or keys below it, a further value there has strayed from another key.
        self.is_filled = False
        self.previous: str | None = None


class ManifestText:
    """`secrets` are in no order. `comments` are the stretches whose words do not count as shown."""

    def __init__(self, text: str) -> None:
        self.secrets: list[Secret] = []
        self.comments: list[tuple[int, int]] = []
        self._level = Level(-2, "", None, Holds.FIELDS)
        # Lines that are indented deeper than this continue a hidden value, or else a script.
        self._continues: int | None = None
        self._script: list[str] | None = None
        for line in re.finditer(r"[^\r\n]+", text):
            if line[0].strip():
                self._line(line[0].rstrip(), line.start())

    def _line(self, line: str, at: int) -> None:
        start = LINE_START.match(line)
        assert start is not None
        indent, column = len(start["indent"]), start.end()
        if self._continues is not None and indent > self._continues:
            self._continue(line, at)
            return
        self._continues = self._script = None
        if line.startswith("#", column):
            self._comment(line[column:], at + column)
            return
        if line.startswith("---") and not line[3:4].strip():
            self._level, column = Level(-2, "", None, Holds.FIELDS), 3
        is_item = bool(start["dashes"])
        # A bracket that is never closed ends where the block around it goes on.
        while self._level.is_in_brackets and (
            is_item or (indent <= self._level.indent and line[indent] not in "]}\"'")
        ):
            self._level = self._level.parent
        if self._level.is_in_brackets:
            self._flow(line, at, column)
            return
        while self._level.indent >= indent + is_item:
            self._level = self._level.parent
        if is_item:
            self._level.name = ""
        if found := self._key(line, at, column, is_item):
            self._open(found[0], column)
            self._value(line, at, found[1], column)
            self._level.is_filled = bool(line[found[1] :].partition(" #")[0].strip())
        else:
            self._value(line, at, column, indent if is_item else max(indent - 1, 0))

    def _continue(self, line: str, at: int) -> None:
        if self._script is None:
            self.secrets += whole(line, at)
            return
        self.secrets += script_secrets(line, at, "".join(self._script[-1:]), starts_with_program=not self._script)
        self._script = [word for word in line.split() if word != "\\"][-1:] or self._script

    def _key(self, line: str, at: int, column: int, is_item: bool) -> tuple[str, int] | None:
        """Reads the key at a column, if there is one, and returns it with the column after it."""
        level = self._level
        if (key := KEY.match(line, column)) and (not line[key.end() : key.end() + 1].strip() or key[3] is None):
            name = key[key.lastindex or 0].strip()
            if level.holds is Holds.ARGUMENTS and is_item and name not in pod_keys().names:
                return None
            if level.holds is Holds.SECRETS or looks_random(name) or (is_item and not is_ordinary(name)):
                self.secrets += whole(key[key.lastindex or 0], at + key.start(key.lastindex or 0))
            return name, key.end()
        is_field_due = level.holds is Holds.FIELDS and not level.is_in_brackets and level.key != "value"
        if is_field_due and (key := DAMAGED_KEY.match(line, column)) and key[1] in pod_keys().names:
            return key[1], key.end()
        return None

    def _open(self, key: str, indent: int) -> None:
        outer = self._level
        outer.is_filled = True
        holds = Holds.PUBLIC if outer.holds is Holds.PUBLIC else Holds.FIELDS
        if outer.holds in (Holds.SECRETS, Holds.LABELS) or (key == "value" and outer.name):
            holds = Holds.SECRETS
        elif key in FREE_MAPPINGS or (outer.key, key) == ("flexVolume", "options"):
            holds = Holds.LABELS
        elif key in COMMAND_KEYS and holds is Holds.FIELDS:
            holds = Holds.ARGUMENTS
        self._level = Level(outer.indent if outer.is_in_brackets else indent, key, outer, holds)
        # The script of a container's `sh -c` is often the first of its args.
        self._level.previous = outer.previous if key == "args" else None

    def _value(self, line: str, at: int, column: int, owner: int) -> None:
        """Reads the rest of a line. `owner` is the indentation of the key or dash to which it belongs."""
        level = self._level
        column = properties.end() if (properties := PROPERTIES.match(line, column)) else column
        is_collection = line.startswith(("[", "{"), column) and not line.startswith(("{{", "{%"), column)
        if is_collection and level.holds is not Holds.SECRETS:
            self._flow(line, at, column)
            return
        quoted = re.compile(QUOTED).match(line, column)
        end = comment.start() if (comment := COMMENT.search(line, quoted.end() if quoted else column)) else len(line)
        value, count = line[column:end].rstrip(), len(self.secrets)
        if BLOCK_HEADER.fullmatch(value):
            self._open_block(owner)
        elif value.startswith("{") and level.holds is Holds.SECRETS:
            self.secrets += whole(value, at + column)
        elif value:
            is_script = SCRIPT_FLAG.fullmatch(level.previous or "") is not None
            self._scalar(value, at + column)
            if is_script:
                self._continues, self._script = owner, value.split()[-1:]
        if len(self.secrets) > count or (value and level.holds is Holds.SECRETS and level.key == "value"):
            self._continues = owner
        if len(self.secrets) > count:
            self.secrets += whole(line[end + 1 :], at + end + 1, Suspicion.WORD)
        elif comment:
            self._comment(line[end:], at + end)

    def _open_block(self, owner: int) -> None:
        """Any other block may be a file in a wrapper, and is read as more YAML."""
        level = self._level
        if level.holds is Holds.ARGUMENTS and not SENSITIVE_NAME.search(level.previous or ""):
            self._continues = owner
            self._script = [] if SCRIPT_FLAG.fullmatch(level.previous or "") else [level.previous or ""]
            level.previous = ""
        elif level.holds is not Holds.FIELDS or level.key == "value" or SENSITIVE_NAME.search(level.key):
            self._continues = None if level.holds is Holds.PUBLIC else owner

    def _flow(self, line: str, at: int, column: int) -> None:
        """Reads the rest of a line inside brackets."""
        while column < len(line):
            sign, level = line[column], self._level
            if sign == "#" and not line[column - 1 : column].strip():
                self._comment(line[column:], at + column)
                return
            if sign in "[{" and not (line.startswith("{{", column) and "}}" in line[column : column + 84]):
                self._level = Level(level.indent, level.key, level, level.holds, sign)
                self._level.previous, self._level.name = level.previous, ""
            elif sign in "]}," and level.is_in_brackets:
                while not self._level.bracket:
                    self._level = self._level.parent
                self._level = self._level if sign == "," else self._level.parent
            elif level.bracket and (found := self._key(line, at, column, level.bracket == "[")):
                self._open(found[0], column)
                column = found[1] - 1
            elif not sign.isspace() and (scalar := FLOW_SCALAR.match(line, column)):
                self._scalar(scalar[0].rstrip(), at + column)
                column = scalar.end() - 1
            column += 1

    def _scalar(self, written: str, at: int) -> None:
        level = self._level
        value, at = (
            (written[1:-1], at + 1) if written[0] in "\"'" and written[1:].endswith(written[0]) else (written, at)
        )
        self.secrets += self._secrets_of(value, at)
        bare = unquoted(value, 0)[0]
        if level.holds is Holds.ARGUMENTS:
            level.previous = bare
            _key_of(level).parent.previous = bare
        elif level.key == "name":
            level.parent.name = bare
        elif level.key in ("kind", "apiVersion") and level.holds is Holds.FIELDS and PUBLIC_HEADER.fullmatch(bare):
            level.parent.holds = Holds.PUBLIC

    def _secrets_of(self, value: str, at: int) -> list[Secret]:
        level = _key_of(self._level)
        key, outer = level.key, level.parent
        if level.holds is Holds.ARGUMENTS:
            previous = self._level.previous
            return argument_secrets(value, at, previous or "", is_program=previous is None and key == "command")
        if BARE_FLAGS.fullmatch(key) and level.holds is Holds.FIELDS:
            dashes = "" if value.startswith("-") else "--"
            return [one._replace(start=max(one.start, at)) for one in word_secrets(dashes + value, at - len(dashes))]
        if outer.holds is Holds.LABELS and self._level is level:
            return label_secrets(key, value, at)
        if outer.holds in (Holds.SECRETS, Holds.LABELS) or level.holds is Holds.LABELS:
            return whole(*unquoted(value, at))
        if key == "value" and not NAMING_LISTS.fullmatch(outer.key):
            if outer.name:
                return value_secrets(f"/{outer.name}" if outer.key == "httpHeaders" else outer.name, value, at)
            # A JSON patch adds an argument in this way.
            return argument_secrets(value, at) if value.startswith("--") else word_secrets(*unquoted(value, at))
        if level.holds is Holds.PUBLIC and not SENSITIVE_NAME.search(key):
            return _public_secrets(value, at)
        if not key or self._level.is_filled or self._level.bracket == "{":
            return script_secrets(value, at)
        return field_secrets(outer.key, key, value, at)

    def _comment(self, comment: str, at: int) -> None:
        self.comments.append((at, at + len(comment)))
        self.secrets += comment_secrets(comment, at)


def _key_of(level: Level) -> Level:
    """Returns the key whose value the bracket is. Beyond two brackets deep, nothing is known."""
    outer = level.parent if level.bracket else level
    return outer.parent if outer.bracket else outer


def _public_secrets(value: str, at: int) -> list[Secret]:
    """Judges a value in a config that has no field for a secret. It may be an expression, with any signs in it."""
    words = re.finditer(r"""[^\s"'=]+""", value)
    return [secret for word in words for secret in name_secrets(word[0], at + word.start())]


def comment_secrets(comment: str, at: int) -> Iterator[Secret]:
    """Shows a comment's sentences, but not the value in a line that has been commented out."""
    if item := re.fullmatch(r"#+\s*-\s+(-.*|\S+)", comment):
        yield from argument_secrets(item[1], at + item.start(1))
        return
    if code := COMMENTED_KEY.match(comment):
        body, sign, rest = comment[code.end() :].partition("#")
        at += code.end()
        yield from (Secret(at + start, at + end, suspicion) for start, end, suspicion in ManifestText(body).secrets)
        yield from whole(rest, at + len(body + sign), Suspicion.WORD)
        return
    end = cue.end() if (cue := CUE.search(comment)) else len(comment)
    yield from value_secrets("secret", comment[end:], at + end)
    for match in re.finditer(r"\S+", comment[:end]):
        word, start = unquoted(match[0], at + match.start(), "#\"'`(),.;")
        if is_url(word):
            yield from url_secrets(word, start, has_public_path=True)
        elif re.search(r"\w=.", word):
            yield from word_secrets(word, start)
        elif not (is_ordinary(word) or is_path(word)):
            yield from whole(word, start, Suspicion.WORD)
