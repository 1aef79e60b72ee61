"""Time mbgeo beside the peers that are installed, and check that the answers agree."""

import argparse
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import mbgeo as mg
from benchmarks.rows import ROWS, Row

_ROOT = Path(__file__).parents[1]
_R_PACKAGES = ("geoR", "spmodel", "gstat", "spBayes", "GpGp", "mgcv", "glmmTMB")
_SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
_ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in _SLOWING} | {"MBGEO_PROGRESS": "0"}
_COLD_START = """
import mbgeo as mg
fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit("ml")
fit.predict(mg.datasets.meuse_grid()).variance
"""


def _run(*command: object) -> subprocess.CompletedProcess:
    return subprocess.run(
        list(map(str, command)), cwd=_ROOT, env=_ENVIRONMENT, capture_output=True, text=True
    )


@functools.cache
def _launcher(package: str) -> list[object] | None:
    """The command that times a package, or None if it is not installed."""
    if package not in _R_PACKAGES:
        return (
            [sys.executable, "-m", "benchmarks.worker"]
            if importlib.util.find_spec(package)
            else None
        )
    for rscript in os.environ.get("RSCRIPT", "Rscript").split(os.pathsep):
        if shutil.which(rscript) and not _run(rscript, "-e", f"library({package})").returncode:
            return [rscript, _ROOT / "benchmarks" / "peers.R"]
    return None


def _time(package: str, row: Row, folder: Path, budget: float) -> list[tuple[float, np.ndarray]]:
    done = _run(*_launcher(package), package, row.task, folder, row.data_sets, budget)
    if done.returncode:
        sys.exit(f"{package} failed on {row.title}:\n{done.stderr}")
    paths = (folder / f"{package}{index}.csv" for index in range(row.data_sets))
    found = [np.loadtxt(path) for path in paths if path.exists()]
    return [
        (seconds / row.work(package, np.array(answer)), np.array(answer))
        for seconds, *answer in found
    ]


def _warm(results: list[tuple[float, np.ndarray]]) -> float:
    """The median after the first call. A peer too slow for a second has only its first."""
    return float(np.median([seconds for seconds, _ in results[1:] or results]))


def measure(row: Row, wanted: list[str] | None, budget: float) -> tuple[bool, list[str]]:
    peers = [peer for peer in row.peers if wanted is None or peer in wanted]
    with tempfile.TemporaryDirectory() as name:
        tables = [row.make(seed) for seed in range(row.data_sets)]
        for seed, table in enumerate(tables):
            table.to_csv(f"{name}/data{seed}.csv", index=False)
            row.targets(seed).to_csv(f"{name}/targets{seed}.csv", index=False)
        ours = _time("mbgeo", row, Path(name), 1e9)
        theirs = {peer: _time(peer, row, Path(name), budget) for peer in peers if _launcher(peer)}
    times = [
        f"{peer} {_warm(theirs[peer]):.3g}" if peer in theirs else f"{peer} not installed"
        for peer in peers
    ]
    cells = [row.title, f"{ours[0][0]:.3g}", f"{_warm(ours):.3g}", ", ".join(times)]
    if not theirs:
        return True, [*cells, "", f"{row.target}×", ""]
    checks = [
        row.agree(mine[1], other[1], table)
        for results in theirs.values()
        for mine, other, table in zip(ours, results, tables, strict=False)
    ]
    agreed, evidence = min(checks, key=lambda check: check[0])
    fastest = min(map(_warm, theirs.values()))
    ratio = fastest / _warm(ours)
    found, wanted = f"{ratio:.1f}×", f"{row.target}×" + _missed(ratio < row.target)
    if row.on_each:
        least = min(
            other[0] / mine[0]
            for results in theirs.values()
            for mine, other in list(zip(ours, results, strict=False))[1:] or [(ours[0], results[0])]
        )
        found += f"; least {least:.1f}×"
        wanted += "; on each" + _missed(least < row.target)
    if row.first_target:
        found += f"; first {fastest / ours[0][0]:.1f}×"
        wanted += f"; {row.first_target}×" + _missed(fastest / ours[0][0] < row.first_target)
    return agreed, [*cells, found, wanted, ("" if agreed else "**disagree:** ") + evidence]


def _missed(missed: bool) -> str:
    return " **missed**" if missed else ""


def _against_own(
    title: str, ours: float, name: str, baseline: float, most: float
) -> tuple[bool, list[str]]:
    wanted = f"at most {most}×" + _missed(ours > most * baseline)
    return True, [
        title,
        "",
        f"{ours:.3g}",
        f"{name} {baseline:.3g}",
        f"{ours / baseline:.1f}× as long",
        wanted,
        "",
    ]


def posterior_map() -> tuple[bool, list[str]]:
    model, grid = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()), mg.datasets.meuse_grid()

    def seconds(result) -> float:
        return np.median(timeit.repeat(lambda: result.predict(grid).variance, number=1, repeat=9))

    # Some seeds need a larger pool of draws than others.
    ours = np.mean([seconds(model.sample(seed=seed)) for seed in range(10)])
    plug_in = seconds(model.fit())
    return _against_own("Posterior-predictive map, meuse", ours, "plug-in map", plug_in, 50)


def cold_start() -> tuple[bool, list[str]]:
    def seconds(code: str) -> float:
        began = time.perf_counter()
        _run(sys.executable, "-c", code).check_returncode()
        return time.perf_counter() - began

    ours, imports = np.median(
        [[seconds(_COLD_START), seconds("import jax, pandas, formulaic")] for _ in range(5)], axis=0
    )
    return _against_own("New process: import, fit, krige", ours, "imports alone", imports, 3)


def main() -> None:
    own = {"2": cold_start, "7c": posterior_map}
    everything = sorted([*ROWS, *own], key=lambda key: (int(key.rstrip("abc")), key))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=everything, help=f"any of {' '.join(everything)}"
    )
    parser.add_argument("--peers", nargs="*", help="time only these peers")
    parser.add_argument(
        "--seconds", type=float, default=20, help="after which a peer gets no more data sets"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(everything):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    print(
        "| # | Work | First, s | Warm, s | Peers, s | Ratio | Target | Answers |\n"
        + "| --- " * 8
        + "|"
    )
    all_agree = True
    for key in options.rows:
        agreed, cells = (
            own[key]() if key in own else measure(ROWS[key], options.peers, options.seconds)
        )
        all_agree &= bool(agreed)
        print(f"| {key} | {' | '.join(cells)} |", flush=True)
    sys.exit(0 if all_agree else "Some answers disagree.")


main()
