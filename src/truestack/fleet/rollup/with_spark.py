"""A batch's tables, made by a Spark cluster. All is SQL, so executors need no Python."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from truestack.errors import TruestackError
from truestack.fleet import layout, schema
from truestack.fleet.layout import BatchKey
from truestack.fleet.places import Place
from truestack.fleet.rollup.batches import folder_of
from truestack.fleet.rollup.builder import (
    WINDOWS_IN_A_PART,
    WINDOWS_IN_A_ROW_GROUP,
    BuildError,
    name_field,
)
from truestack.fleet.tables import SPARK, WINDOW_FILES, daily_tables

try:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession
except ModuleNotFoundError as error:
    raise TruestackError(
        "--spark needs pyspark: use spark-submit, or pip install 'truestack[spark]'"
    ) from error


class SparkBuilder:
    most_windows = 1_000_000

    def build(self, place: Place, keys: Sequence[str], batch: BatchKey) -> None:
        folder = _url(place, folder_of(batch))
        try:
            copy = f"{folder}/{WINDOW_FILES}"
            if has_windows := self._copy_windows([_url(place, key) for key in keys], copy):
                self._windows([copy]).createOrReplaceTempView(WINDOW_FILES)
                for table, statement in daily_tables(SPARK).items():
                    if table != WINDOW_FILES:
                        rows = self._spark.sql(statement)
                        rows.write.parquet(f"{folder}/{table}", compression="zstd")
        except (Py4JError, PySparkException) as error:
            cause = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
            raise BuildError(f"Spark failed: {cause}") from error
        # Retention would take Hadoop's markers and checksums for somebody else's files.
        written = [entry.key for entry in place.list(folder_of(batch))]
        place.delete(key for key in written if not (has_windows and layout.parse(key)))

    @cached_property
    def _spark(self) -> Any:
        """The cluster is the one that spark-submit or spark-defaults.conf names."""
        session = SparkSession.builder.appName("truestack rollup").getOrCreate()
        session.conf.set("spark.sql.parquet.columnarReaderBatchSize", WINDOWS_IN_A_ROW_GROUP)
        return session

    def _windows(self, urls: Sequence[str], **options: bool) -> Any:
        columns = ", ".join(f"{name} {_type(kind)}" for name, kind in schema.WINDOW.items())
        reader = self._spark.read.schema(columns).options(recursiveFileLookup=True, **options)
        return reader.parquet(*map(_literal, urls))

    def _copy_windows(self, urls: Sequence[str], target: str) -> bool:
        """Returns whether there were any."""
        files = self._spark.read.format("binaryFile").option("ignoreMissingFiles", True)
        files = files.load([*map(_literal, urls)]).selectExpr(
            "substring_index(path, '/', -1) AS name", "crc32(content) AS crc"
        )
        wrong = files.where(f"crc != CAST(conv({name_field('name', 4)}, 16, 10) AS BIGINT)")
        damaged = {row.name for row in wrong.select("name").collect()}
        if not (urls := [url for url in urls if url.rpartition("/")[2] not in damaged]):
            return False
        (
            self._windows(urls, ignoreMissingFiles=True, ignoreCorruptFiles=True)
            .where(f"window_id = {name_field('_metadata.file_name', 3)}")
            .repartitionByRange(-(-len(urls) // WINDOWS_IN_A_PART), "start_ns")
            .sortWithinPartitions("start_ns")
            .write.option("parquet.block.row.count.limit", WINDOWS_IN_A_ROW_GROUP)
            .parquet(target, compression="zstd")
        )
        return self._name_by_time(target)

    def _name_by_time(self, folder: str) -> bool:
        """So that a reader fetches only the parts that it needs."""
        starts = self._windows([folder]).selectExpr("_metadata.file_name AS name", "start_ns")
        spans = self._spark.sql(
            "SELECT name, min(start_ns), max(start_ns) FROM {starts} GROUP BY name", starts=starts
        ).collect()
        path = self._spark._jvm.org.apache.hadoop.fs.Path
        system = path(folder).getFileSystem(self._spark._jsc.hadoopConfiguration())
        for number, (name, first, last) in enumerate(spans):
            better = layout.part_of_windows(first, last, number)
            system.rename(path(f"{folder}/{name}"), path(f"{folder}/{better}"))
        return bool(spans)


def _url(place: Place, key: str) -> str:
    root = f"file:{place.folder}" if place.folder else place.location.replace("s3:", "s3a:", 1)
    return f"{root}/{key}"


def _literal(url: str) -> str:
    """Spark takes a path to read for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", url)


def _type(kind: schema.Type) -> str:
    if isinstance(kind, list):
        return f"ARRAY<{_type(kind[0])}>"
    if isinstance(kind, dict):
        return f"STRUCT<{', '.join(f'{name}: {_type(each)}' for name, each in kind.items())}>"
    return SPARK.text if kind == schema.TEXT else kind
