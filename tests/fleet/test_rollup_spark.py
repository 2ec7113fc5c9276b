"""The shipped job, on a cluster of two executor processes, against DuckDB's tables."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import duckdb
import pytest

from tests.support import machine
from tests.support.command import truestack
from tests.support.rollups import DATE, finished, plant, rows, small_files, write
from truestack.fleet import layout
from truestack.fleet.rollup.builder import WINDOWS_IN_A_ROW_GROUP

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1800)]

JOB = Path(__file__).parents[2] / "deploy" / "spark_rollup.py"


def submit(folder, work):
    """Returns what the job said, and the ids of the executors that finished a task."""
    if not (package := find_spec("pyspark")):
        pytest.skip("pyspark is not installed")
    if not (javas := machine.installed("jdk21/lib/jvm")):
        pytest.skip("jdk21 is not installed")
    # Workers write under Spark's home.
    (home := work / "home").mkdir(parents=True)
    for name in "bin", "jars", "python":
        (home / name).symlink_to(Path(package.origin).parent / name)
    (home / "RELEASE").touch()
    (events := work / "events").mkdir()
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": work,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.adaptive.enabled": "false",
        # Both executors are there before the first task, however slow the machine is.
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "600s",
        "spark.cores.max": 2,
        "spark.network.timeout": "900s",
    }
    variables = os.environ | {
        "JAVA_HOME": javas[0],
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    command = [home / "bin/spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    result = subprocess.run(
        [*command, JOB, folder], env=variables, cwd=work, capture_output=True, text=True
    )
    said = [line for line in (result.stdout + result.stderr).splitlines() if "truestack: " in line]
    assert result.returncode == 0, (said, result.stdout[-3000:], result.stderr[-3000:])
    logged = [json.loads(line) for log in events.glob("app*") for line in log.open()]
    ends = [each for each in logged if each["Event"] == "SparkListenerTaskEnd"]
    return said, {each["Task Info"]["Executor ID"] for each in ends}


def test_spark_and_duckdb_make_the_same_tables(tmp_path):
    ours = tmp_path / "duckdb"
    keys = write(ours, range(7), "abc", service="a shop")
    (ours / keys[0]).write_bytes((ours / keys[0]).read_bytes().replace(b"PAR1\x15", b"PAR1\x14"))
    plant(ours, keys[1], b"no Parquet")
    plant(ours, keys[1], (ours / keys[1]).read_bytes())
    sparks = shutil.copytree(ours, tmp_path / "the [spark] place")

    expected = truestack("rollup", ours).stderr.splitlines()
    assert expected[3:] == [f"truestack: rolled up 20 windows of a shop on {DATE}"]
    said, executors = submit(sparks, tmp_path / "cluster")
    assert said == expected
    assert len(executors) == 2

    (by_duckdb,), (by_spark,) = finished(ours), finished(sparks)
    assert by_spark.keys() == by_duckdb.keys()
    for table, paths in by_duckdb.items():
        assert rows(by_spark[table]) == rows(paths), table
        assert rows(paths), table
    assert [each.name for each in small_files(sparks)] == [each.name for each in small_files(ours)]
    written = [str(path.relative_to(sparks)) for path in sparks.rglob("*") if path.is_file()]
    assert all(map(layout.parse, written))
    (part,) = by_spark["window_files"]
    assert part.name == by_duckdb["window_files"][0].name
    sizes = "SELECT max(row_group_num_rows) FROM parquet_metadata(?)"
    largest = duckdb.execute(sizes, [str(part).replace("[", "[[]")]).fetchall()
    assert largest == [(WINDOWS_IN_A_ROW_GROUP,)]
