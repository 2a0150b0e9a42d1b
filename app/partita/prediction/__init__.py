"""Labels tables of any size, in this process or on Dask workers.

`table_prediction` is the entry point. A directory of files is divided into shards, each of which
is one of the `shard_jobs`. `labeler` computes the new columns and their totals in either case.
`stream_labeler` labels a large table after a fit on its sample.
"""
