"""The disk cache of compiled kernels."""

SOURCE = """
    import os
    from gramstream.kernels import caching
    from gramstream.kernels.cpu.jit import kernel

    caching._sources_digest = lambda file: os.environ["DIGEST"]

    @kernel
    def one():
        return 1

    print(one(), len(one.stats.cache_hits))
"""


def test_the_cache_lasts_until_a_source_changes(python, tmp_path):
    cache = str(tmp_path / "cache")
    runs = [python(SOURCE, DIGEST=digest, NUMBA_CACHE_DIR=cache).split() for digest in "aab"]
    assert runs == [["1", "0"], ["1", "1"], ["1", "0"]]


def test_every_form_of_import_is_followed():
    from gramstream.kernels import caching

    def imported(name):
        return {
            f.relative_to(caching._ROOT).as_posix() for f in caching._imports(caching._ROOT / name)
        }

    assert {"cpu/eigen.py", "cpu/jit.py"} <= imported("cpu/spectrum.py")
    assert {"cpu/products.py", "launch.py"} <= imported("storage.py")
    assert "cuda/interop.py" in imported("places.py")
    assert all(
        f.exists() for source in caching._ROOT.rglob("*.py") for f in caching._imports(source)
    )
