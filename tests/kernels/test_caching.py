"""The disk cache of compiled kernels."""

SOURCE = """
    import os
    from gramstream.kernels import caching
    from gramstream.kernels.cpu.jit import kernel

    caching._sources_digest = lambda: os.environ["DIGEST"]

    @kernel
    def one():
        return 1

    print(one(), len(one.stats.cache_hits))
"""


def test_the_cache_lasts_until_any_kernel_source_changes(python, tmp_path):
    cache = str(tmp_path / "cache")
    runs = [python(SOURCE, DIGEST=digest, NUMBA_CACHE_DIR=cache).split() for digest in "aab"]
    assert runs == [["1", "0"], ["1", "1"], ["1", "0"]]
