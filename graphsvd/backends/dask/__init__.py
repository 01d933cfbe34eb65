"""An operator over shards of rows on a Dask cluster. Each shard runs on the CPU back end."""
