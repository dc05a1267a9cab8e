import os
import signal

import pytest

from manifestctl.checking.parallel import in_batches
from manifestctl.errors import ManifestctlError

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
ITEMS = range(1000)


def test_the_order_is_kept_across_processes():
    batches = list(in_batches(lambda batch: (os.getpid(), list(batch)), ITEMS))
    assert [item for _, batch in batches for item in batch] == list(ITEMS)
    assert len({pid for pid, _ in batches}) > 1


def test_a_worker_that_fails_or_is_killed_is_not_passed_over():
    own = os.getpid()
    with pytest.raises(ZeroDivisionError):
        list(in_batches(lambda _: 1 / (os.getpid() == own), ITEMS))
    with pytest.raises(ManifestctlError, match="was killed"):
        list(in_batches(lambda _: os.getpid() == own or os.kill(os.getpid(), signal.SIGKILL), ITEMS))
