"""Makes a study's fits, here or on Dask's workers, and saves them."""
