"""asv benchmarks, one file a topic. A topic may also have ``gpu_rows``; see `common.Row`."""
