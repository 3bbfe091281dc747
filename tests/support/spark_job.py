"""Scores rows.parquet with model.joblib, on two executors or through Spark Connect.

The executors have no C compiler, and numpy reports only the baseline CPU features there.
"""

import os
import sys
from pathlib import Path

import pyspark
from numpy._core._multiarray_umath import __cpu_dispatch__
from pyspark.sql import SparkSession

import treec

JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.extraJavaOptions": JVM_OPTIONS,
    "spark.ui.enabled": "false",
}
CLUSTER_SETTINGS = {
    "spark.master": "local-cluster[2, 1, 1024]",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    "spark.worker.timeout": "1200",  # for a busy machine
    "spark.network.timeout": "1200s",
    "spark.cores.max": "2",
    "spark.executor.extraJavaOptions": JVM_OPTIONS,
    "spark.executorEnv.CC": "absent",
    "spark.executorEnv.TREEC_CACHE": "/dev/null/cache",
    "spark.executorEnv.NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
    "spark.executorEnv.PYTHONWARNINGS": "error:No build of the model fits",
}


def score_on_cluster():
    # The workers write into Spark's home, so use a private SPARK_HOME.
    spark_home = Path("home").absolute()
    spark_home.mkdir()
    for subdirectory in ("bin", "jars", "python"):
        (spark_home / subdirectory).symlink_to(Path(pyspark.__file__).with_name(subdirectory))
    os.environ |= {"SPARK_HOME": str(spark_home), "SPARK_SCALA_VERSION": "2.13"}
    spark = SparkSession.builder.config(map=SETTINGS | CLUSTER_SETTINGS).getOrCreate()
    rows = spark.read.parquet(str(Path("rows.parquet").absolute())).repartition(8)
    scored = treec.score_spark("model.joblib", rows, keep="id")
    print(spark.sparkContext.broadcast(0)._jbroadcast.id() - 1)  # the model's broadcast id
    return spark, scored


def score_with_spark_connect():
    settings = SETTINGS | {"spark.connect.grpc.binding.address": "127.0.0.1"}
    spark = SparkSession.builder.config(map=settings).remote("local[1]").getOrCreate()
    rows = spark.read.parquet(str(Path("rows.parquet").absolute())).repartition(3)
    return spark, treec.score_spark("model.joblib", rows, keep="id")


if __name__ == "__main__":
    spark, scored = {"cluster": score_on_cluster, "connect": score_with_spark_connect}[
        sys.argv[1]
    ]()
    scored.toArrow().to_pandas().to_parquet("scored.parquet")
    spark.stop()
