"""Time one package on one task, in a process of its own.

Usage: python -m benchmarks.worker PACKAGE TASK FOLDER COUNT SECONDS. For each data set in the
folder, until the seconds are spent, it writes the time and then the answer.
"""

import importlib
import sys
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks import ours, peers

if __name__ == "__main__":
    package, name, folder, count, budget = sys.argv[1:]
    importlib.import_module(package)
    warnings.simplefilter("ignore")
    task = getattr(ours, name) if package == "mbgeo" else getattr(peers, f"{package}_{name}")
    spent = 0.0
    for index in range(int(count)):
        data, targets = (pd.read_csv(f"{folder}/{kind}{index}.csv") for kind in ("data", "targets"))
        began = time.perf_counter()
        answer = task(data, targets)
        seconds = time.perf_counter() - began
        np.savetxt(f"{folder}/{package}{index}.csv", np.r_[seconds, answer])
        if (spent := spent + seconds) > float(budget):
            break
