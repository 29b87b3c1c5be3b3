"""Measure beside the peers, into results.json. Run nothing else meanwhile."""

import argparse
import time
from pathlib import Path

import blas  # noqa: F401  # isort: skip
import auto_tables
import cluster_tables
import curves
import dask_tables
import exact_tables
import granular_tables
import local_tables
import machine
import neighbor_tables
import paper_tables
import public_tables
import results
import ridge_tables
import sweep
import tool_tables

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        curves.overview,
        public_tables.public_peers,
        public_tables.public_tables,
        public_tables.small_models,
        public_tables.free_text,
        auto_tables.true_scores,
        auto_tables.against_trees,
        auto_tables.auto_budgets,
        auto_tables.auto_costs,
        exact_tables.fit,
        exact_tables.predict,
        exact_tables.kernel_values,
        exact_tables.threads,
        sweep.sweep,
        local_tables.local_defaults,
        local_tables.local_scaling,
        granular_tables.defaults,
        granular_tables.given_kernel,
        granular_tables.learned_kernel,
        granular_tables.nystroem,
        granular_tables.rare_classes,
        granular_tables.scaling,
        curves.centre_curves,
        ridge_tables.ridge,
        ridge_tables.large_ridge,
        neighbor_tables.neighbors,
        neighbor_tables.metric_learning,
        cluster_tables.affinity,
        cluster_tables.affinity_growth,
        cluster_tables.kmeans,
        dask_tables.dask_speed,
        dask_tables.dask_memory,
        tool_tables.tuning,
        tool_tables.onnx_serving,
    )
}
#: These test the design and the paper, and help nobody to choose a model. Each runs only by name.
STUDIES = {
    study.__name__: study
    for study in (
        public_tables.auto_ablation,
        granular_tables.ablations,
        paper_tables.paper_experiment,
        paper_tables.paper_scaling,
    )
}


def main() -> None:
    known = BENCHMARKS | STUDIES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    parser.add_argument("--resume", action="store_true", help="skip what this setup has measured")
    parser.add_argument("--out", type=Path, default=results.FILE, help="another file of results")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    setup, measured = machine.setup(), results.read(arguments.out)
    print(*setup.values(), sep="\n")
    for name in arguments.names or BENCHMARKS:
        if arguments.resume and name in measured and measured[name].setup == setup:
            continue
        started, tables = time.perf_counter(), list(known[name]())
        measured[name] = results.Result(setup, round(time.perf_counter() - started), tables)
        results.write(measured, arguments.out)


if __name__ == "__main__":
    main()
