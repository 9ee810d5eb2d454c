import os
import shutil

import pytest

from tests.tables.clinic import study_from

PASSWORD = "s3cret-marker"


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return study_from(tmp_path_factory.mktemp("study"))


def absent(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must install {what}")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def postgres_url():
    from scripts.local_postgres import find_programs, local_postgres

    if find_programs() is None:
        absent("PostgreSQL")
    with local_postgres(PASSWORD) as url:
        yield url


@pytest.fixture(scope="session")
def spark():
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        absent("PySpark")
    if not shutil.which("java"):
        absent("Java")
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.shuffle.partitions", "2")
    session = builder.getOrCreate()
    yield session
    session.stop()
