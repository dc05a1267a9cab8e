import gzip

import pytest

from manifestctl.node.logs.container import last_lines, read_log


def record(text, stream="stdout", tag="F"):
    return f"2026-03-12T02:10:00.000000001Z {stream} {tag} {text}\n".encode()


def texts(*arguments):
    return [line.text for line in read_log(*arguments)]


def test_parts_are_joined_within_their_stream(tmp_path):
    parts = (
        record("a", tag="P"),
        record("oops", "stderr"),
        record("b"),
        record(""),
        b"\xffplain\n",
        record("c", tag="P"),
    )
    (tmp_path / "0.log").write_bytes(b"".join(parts))
    assert texts(str(tmp_path / "0.log")) == ["oops", "ab", "", "\ufffdplain", "c"]


@pytest.mark.parametrize(("tail", "expected"), [(None, "1234"), (0, ""), (1, "4"), (3, "234"), (9, "1234")])
def test_rotated_parts_come_first_and_once(tmp_path, tail, expected):
    (tmp_path / "0.log.20260312-010000.gz").write_bytes(gzip.compress(record(1) + record(2)))
    (tmp_path / "0.log.20260312-020000").write_bytes(record(3))
    (tmp_path / "0.log.20260312-020000.gz").write_bytes(gzip.compress(record(3)))
    (tmp_path / "0.log.20260312-020000.tmp").write_bytes(b"half")
    (tmp_path / "0.log").write_bytes(record(4))
    assert texts(str(tmp_path / "0.log"), tail) == list(expected)


def test_following_loses_nothing_to_a_half_record_a_rotation_or_the_end(tmp_path):
    path = tmp_path / "0.log"
    path.write_bytes(record(1))

    def runtime():
        with path.open("ab", buffering=0) as file:
            yield file.write(record(2)[:20])
            yield file.write(record(2)[20:])
            yield path.rename(tmp_path / "0.log.20260312-010000")
            path.touch()
            yield True
            yield file.write(record(3))
        path.write_bytes(record(4))
        yield from (False, False)

    assert texts(str(path), None, runtime().__next__) == list("1234")


def test_a_log_that_has_gone_has_no_last_lines(tmp_path):
    assert last_lines(str(tmp_path / "0.log")) == last_lines("") == []


def test_an_encryption_key_that_the_api_server_quotes_is_hidden(tmp_path):
    quoted = r'err="refused: {\"Keys\":[{\"Name\":\"one\",\"Secret\":\"KEY\"}]}"'
    (tmp_path / "0.log").write_bytes(record(quoted.replace("KEY", "c2VjcmV0+/=")))
    assert last_lines(str(tmp_path / "0.log")) == [quoted.replace("KEY", "<hidden>")]
