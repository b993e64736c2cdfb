"""Block-sparse matrices on zarr and Dask, their cache and the memory plan."""
