import pytest

from manifestctl.node.logs.fatal_line import fatal_line

INFO = 'I1226 07:42:57.836481       1 main.go:380] "Stopping" part="x"'
ERROR = "E1226 07:42:57.836601       1 run.go:72] "
STACK = ["", "goroutine 1 [running]:", *["main.run()", "\t/src/main.go:12 +0x1d"] * 400]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], ""),
        (["hello", "no such flag", ""], "no such flag"),
        ([INFO], ""),
        ([ERROR + '"command failed" err="\\"foo\\" is unknown"', INFO, ERROR + "closed"], '"foo" is unknown'),
        ([ERROR + '"command failed" err=<', "\tone", "\ttwo", " >", INFO], "one two"),
        ([ERROR + "early", INFO, ERROR + '"No start" err="bad range"', INFO], '"No start" err="bad range"'),
        ([ERROR + "long ago", *[INFO] * 100], ""),
        (["F1226 07:42:57.836601       1 app.go:1] no storage", *STACK], "no storage"),
        (["panic: no page 5", *STACK], "panic: no page 5"),
        (["flag provided but not defined: -x", "Usage:", "  etcd [flags]"], "flag provided but not defined: -x"),
        (["Usage:", "  -h", "Error: unknown flag: --x"], "Error: unknown flag: --x"),
        (['{"level":"fatal","msg":"no listener","error":"no file","stacktrace":"a\\nb"}'], "no listener: no file"),
        (['{"ts":1.0,"msg":"command failed","err":"no file"}', '{"ts":2.0,"msg":"bye","v":0}'], "no file"),
        (["2026-12-26 07:43:00.845208 C | etcdmain: no data", INFO], "etcdmain: no data"),
    ],
)
def test_the_cause_is_picked_from_the_noise(lines, cause):
    assert fatal_line(lines) == cause
