"""A Dask cluster as an `executor.Cluster`. It needs the `cluster` extra, so it is imported only when asked for."""
