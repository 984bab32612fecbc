"""On a real cluster of worker processes, one of which is killed."""

import json
import logging
import os
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import cloudpickle
import dask.array as da
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster, WorkerPlugin

import imgkmeans as ik
from imgkmeans.io.tiles import image as tiling
from imgkmeans.io.tiles import tiff


class Killer(WorkerPlugin):
    """Kills the first worker to finish a third task, before it can tell the scheduler."""

    def __init__(self, deed):
        self.deed, self.finished = deed, 0

    def transition(self, key, start, finish, **_):
        self.finished += (start, finish) == ("executing", "memory")
        if self.finished == 3:
            try:
                self.deed.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def client():
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import tests
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    # Even with no dashboard a scheduler takes port 8787, which another test process may hold.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),  # Dask's OMP_NUM_THREADS=1 would outlast the cluster
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def killing(client, tmp_path_factory):
    deed = tmp_path_factory.mktemp("killer") / "done"
    client.register_plugin(Killer(deed), name="killer")
    yield
    assert deed.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.usefixtures("killing")
def test_a_folder_loses_nothing_and_writes_nothing_twice(cli, client, photos, contents):
    for number in range(12):
        shutil.copy(photos / "b.jpg", photos / f"{number}.jpg")
    (photos / "bad.png").touch()
    command = "segment", "photos", "--shared", "--json"
    cli(*command, "-o", "here", "--table", "here/areas.csv")
    address = client.scheduler.address
    result = cli(*command, "-o", "there", "--table", "there/areas.csv", "--scheduler", address)
    statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
    assert sorted(statuses) == ["done"] * 15 + ["failed"]
    assert contents("there") == contents("here")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.usefixtures("killing")
def test_the_tiles_of_one_image_are_spread(cli, client, photo, monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", tiff.TIFF_SIDE)
    tifffile.imwrite("in.tif", np.tile(photo, (3, 2, 1)), tile=(64, 64))
    command = "segment", "in.tif", "--max-pixels", 1000
    cli(*command, "-o", "here.tif")
    assert cli(*command, "-o", "there.tif", "--scheduler", client.scheduler.address).exit_code == 0
    assert Path("there.tif").read_bytes() == Path("here.tif").read_bytes()


def test_from_python(client, photo, monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", 128)
    expected = ik.quantize(photo, 4).indices
    [result] = ik.batch.map(ik.quantize, [photo], colors=4, client=client)
    assert np.array_equal(result.indices, expected)
    with client.as_current():
        held = client.persist(da.from_array(photo, 100))
        assert np.array_equal(client.compute(ik.quantize(held, 4).indices).result(), expected)
