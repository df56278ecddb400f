"""What surrounds every verb: its threads and cluster, its journal, and the summary of what it did."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from genomerit import progress
from genomerit.compute import executor
from genomerit.errors import InputError, how_to_install
from genomerit.formats import folder
from genomerit.tasks.options.base import Options
from genomerit.tasks.options.cluster import ClusterOptions
from genomerit.tasks.options.solving import DeviceOptions, SolverOptions
from genomerit.tasks.solving.devices import chosen_device
from genomerit.tasks.solving.planning import planning
from genomerit.version import __version__

_LISTED_ENTRIES = 400  # the covariances of twenty traits


@contextmanager
def running(command: str, options: Options, **inputs: object) -> Iterator[dict[str, Any]]:
    """Yields the summary, which fills as the work inside reports to the journal."""
    if options.out is not None and options.writes_folder:
        folder.check_destination(options.out, command)
    with ExitStack() as stack:
        journal = stack.enter_context(progress.journal(options.quiet))
        stack.enter_context(executor.using_threads(options.threads))
        if options.threads or executor.thread_count() != os.cpu_count():
            # This binds only the libraries that are loaded by now, so a verb that needs scipy's imports it up front.
            stack.enter_context(threadpool_limits(executor.thread_count(), "blas"))
        given = inputs | {own.name: getattr(options, own.name) for own in fields(options)}
        summary = {
            "program": "genomerit",
            "version": __version__,
            "command": command,
            "options": {name: _describe(value) for name, value in given.items()} | {"threads": executor.thread_count()},
            "counts": journal.counts,
            "warnings": journal.warnings,
            "seconds": journal.seconds,
            "traits": {},
            "dropped": journal.dropped,
        }
        if isinstance(options, DeviceOptions):
            stack.enter_context(chosen_device(options))
        if isinstance(options, SolverOptions):
            summary["plan"] = stack.enter_context(planning(options))
        if isinstance(options, ClusterOptions) and options.cluster is not None:
            summary["cluster"] = _join_cluster(options, stack)
        yield summary


def _join_cluster(options: ClusterOptions, stack: ExitStack) -> dict[str, Any]:
    """Returns the cluster's entry for the summary."""
    if find_spec("distributed") is None:
        raise InputError(f"--cluster needs Dask. {how_to_install('cluster')}")
    with progress.stage("cluster"):
        from genomerit.compute.cluster.connect import connected

        cluster = stack.enter_context(connected(options.cluster, options.cluster_wait))
    stack.enter_context(executor.using_cluster(cluster))
    progress.say(f"Workers: {cluster.record['workers']:,}. Their threads: {cluster.record['threads']:,}.")
    return cluster.record


def _describe(value: object) -> object:
    """Data that was passed in memory is named, not copied into the summary."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {name: _describe(own) for name, own in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    if isinstance(value, np.generic | np.ndarray) and value.size <= _LISTED_ENTRIES:
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"
