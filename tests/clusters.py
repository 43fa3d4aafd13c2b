"""Dask clusters on loopback."""

from contextlib import contextmanager

lazy import dask
lazy import distributed


@contextmanager
def start_cluster(tmp_path_factory, **options):
    """Yield a client of a new `LocalCluster` with these options.

    By default the cluster removes a worker permanently if it is down 15 s after any earlier exit.
    Tests that kill the same worker repeatedly would hit that check while it restarts.
    """
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1d"}),
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path_factory.mktemp("workers"),
            silence_logs="CRITICAL",
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
