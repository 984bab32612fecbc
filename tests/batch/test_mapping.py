import _thread
import signal
import threading
import time
from itertools import count, islice

import pytest

import imgkmeans as ik
from imgkmeans.batch.mapping import QUEUED_PER_WORKER
from imgkmeans.runtime import thread_count


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("IMGKMEANS_THREADS", "3")


def test_results_keep_their_order_when_the_first_finishes_last():
    third_done = threading.Event()

    def task(number):
        if number == 0:
            assert third_done.wait(30)
        if number == 2:
            third_done.set()
        return number

    assert list(ik.batch.map(task, range(20))) == list(range(20))


def test_an_endless_iterable_is_read_only_a_little_ahead():
    numbers = count()
    results = ik.batch.map(pow, numbers, exp=2)
    assert list(islice(results, 4)) == [0, 1, 4, 9]
    assert next(numbers) <= 4 + 3 * QUEUED_PER_WORKER


def test_many_images_get_a_thread_each_and_one_gets_all():
    assert set(ik.batch.map(lambda _: thread_count(), range(5))) == {1}
    assert list(ik.batch.map(lambda _: thread_count(), range(1))) == [3]


def test_a_bad_image_raises_in_its_turn_or_is_returned(examples):
    paths = [examples / "coins.png", examples / "absent.png", examples / "coins.png"]
    results = ik.batch.map(ik.read_image, paths)
    assert next(results).ndim == 2
    with pytest.raises(FileNotFoundError):
        next(results)
    results = ik.batch.map(ik.read_image, paths, errors="return")
    assert [isinstance(result, ik.Error) for result in results] == [False, True, False]


def test_a_folder_stands_for_its_images(examples):
    assert list(ik.batch.map(str, examples)) == [str(path) for path in ik.batch.find(examples)]


def test_a_fault_of_the_setup_is_raised_even_where_errors_are_returned():
    def task(image):
        raise ik.SetupError("no image can be done")

    with pytest.raises(ik.SetupError):
        list(ik.batch.map(task, ["a.png", "b.png"], errors="return"))


def test_ctrl_c_does_not_wait_for_a_long_image():
    interrupted, ended = threading.Event(), threading.Event()

    def task(image):
        time.sleep(0.1)
        _thread.interrupt_main()  # which, like Ctrl-C on Windows, ends no wait
        interrupted.wait(20)
        ended.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        list(ik.batch.map(task, ["a.png"]))
    signal.signal(signal.SIGINT, previous)
    assert not ended.is_set()
    interrupted.set()
