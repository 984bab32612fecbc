import os
import subprocess
import sys
import threading

import pytest

from imgkmeans.forks import cached_property

# The thread's first use of `segment` is held up inside an import while the main thread forks.
SCRIPT = """
import os, signal, sys, threading, time
import imgkmeans as ik

class Slow:
    def find_spec(self, name, *_):
        if name == "numpy":
            entered.set()
            time.sleep(0.2)
            logging.getLogger("needs the lock that logging holds over a fork")

entered = threading.Event()
sys.meta_path.insert(0, Slow())
import logging
threading.Thread(target=lambda: ik.segment).start()
entered.wait()
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(not callable(ik.segment))
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_import_can_use_the_package():
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", SCRIPT]).returncode == 0


def test_cached_properties_of_two_objects_are_worked_out_side_by_side():
    meeting = threading.Barrier(2, timeout=60)

    class Lazy:
        @cached_property
        def turn(self):
            return meeting.wait()

    first, second = Lazy(), Lazy()
    other = threading.Thread(target=lambda: first.turn)
    other.start()
    assert second.turn in (0, 1)
    other.join()
    assert first.turn + second.turn == 1
