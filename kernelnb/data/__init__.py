"""Users' data: reading it into clean forms, in memory or on Dask."""
