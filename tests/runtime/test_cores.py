import pytest

from imgkmeans.runtime import cores, thread_count

PERIOD = "100000\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/\n", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b\n", {"a/cpu.max": "50000 100000\n", "a/b/cpu.max": "max 100000\n"}, [1]),
        (
            "5:memory:/x\n3:cpu,cpuacct:/docker/1f\n",
            {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": PERIOD},
            [4],
        ),
        ("1:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": PERIOD}, []),
    ],
)
def test_quotas_are_read_from_both_versions_of_control_groups(
    tmp_path, membership, files, expected
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores._quotas(tmp_path) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cores._quotas(tmp_path) == []


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.delenv("IMGKMEANS_THREADS", raising=False)
    monkeypatch.setattr(cores, "_quotas", lambda: [8, 1])
    assert thread_count() == 1
