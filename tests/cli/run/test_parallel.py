import os
import sys

import pytest

import imgkmeans as ik
from imgkmeans_cli.run.parallel import map_forked


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_forked_worker_that_dies_is_one_sentence():
    with pytest.raises(ik.Error, match="worker was killed"):
        list(map_forked(lambda number: number and os._exit(1), range(4)))
