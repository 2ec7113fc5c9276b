"""`truestack rollup` as a Spark job: spark-submit --master URL spark_rollup.py FOLDER [OPTION]...

The driver needs truestack[fleet]. Executors need nothing but Spark and the folder.
"""

import sys

from truestack.cli.main import main

sys.argv[1:1] = ["rollup", "--spark"]
main()
