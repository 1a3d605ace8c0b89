"""Where a job's units run: in this process, or on a Dask cluster."""
