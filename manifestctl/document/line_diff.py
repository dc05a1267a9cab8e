"""Makes a unified diff in time that grows with the files' length. difflib's grows with its square."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

# difflib compares stretches of up to this many lines, which covers the usual manifest whole.
LONGEST_SEARCH = 300


def unified_diff(old: Sequence[str], new: Sequence[str], old_label: str, new_label: str) -> Iterator[str]:
    """Yields the lines of the diff, as `difflib.unified_diff` does."""
    for number, hunk in enumerate(_LineMatcher(old, new).get_grouped_opcodes()):
        if not number:
            yield from (f"--- {old_label}\n", f"+++ {new_label}\n")
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from (f"+{line}" for line in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    return str(end) if end == start + 1 else f"{start + 1},{end - start}"


class _LineMatcher(SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        """Matches the lines that occur once in each file, and then what lies between them."""
        old, new = self._old, self._new
        anchors = _unique_pairs(old, new) if max(len(old), len(new)) > LONGEST_SEARCH else []
        blocks: list[Match] = []
        i = j = 0
        for next_i, next_j in (*anchors, (len(old), len(new))):
            between = [Match(i + a, j + b, size) for a, b, size in _blocks(old[i:next_i], new[j:next_j])]
            for block in (*between, Match(next_i, next_j, int(next_i < len(old)))):
                _extend(blocks, block)
            i, j = next_i + 1, next_j + 1
        return [*blocks, Match(len(old), len(new), 0)]


def _extend(blocks: list[Match], block: Match) -> None:
    if blocks and (last := blocks[-1]).a + last.size == block.a and last.b + last.size == block.b:
        blocks[-1] = last._replace(size=last.size + block.size)
    elif block.size:
        blocks.append(block)


def _blocks(old: Sequence[str], new: Sequence[str]) -> list[Match]:
    """Matches a short stretch fully, and of a long one only the start and the end."""
    if not old or not new:
        return []
    if max(len(old), len(new)) <= LONGEST_SEARCH:
        return SequenceMatcher(None, old, new).get_matching_blocks()
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    return [Match(0, 0, start), Match(len(old) - end, len(new) - end, end)]


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    shortest = min(len(old), len(new))
    return next((index for index in range(shortest) if old[index] != new[index]), shortest)


def _unique_pairs(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the positions of as many lines as occur once in each file and in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    positions = {line: j for j, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    in_old_at = {positions[line]: i for i, line in enumerate(old) if line in positions}
    # The longest rising subsequence: `ends[n]` is the lowest end of one with n + 1 members.
    ends: list[int] = []
    earlier: dict[int, int] = {}
    for j in in_old_at:
        length = bisect_left(ends, j)
        earlier[j] = ends[length - 1] if length else -1
        ends[length : length + 1] = [j]
    pairs, j = [], ends[-1] if ends else -1
    while j >= 0:
        pairs.append((in_old_at[j], j))
        j = earlier[j]
    return pairs[::-1]
