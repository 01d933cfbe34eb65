"""The modules that the README's command loads, which determine most of its time."""

from tests.faults import run_python


def test_svd_command_loads_no_unused_library_and_lazy_modules_still_work():
    code = """
        import sys
        from graphsvd.cli import main

        sys.argv[1:] = ["svd", "datasets/kjv_cooccurrence.npz", "-k", "10", "--weight", "ppmi"]
        try:
            main()
        except SystemExit as exit_request:
            unused = {"duckdb", "matplotlib", "numpy.f2py.f2py2e", "pandas", "pyarrow", "rich", "unittest"}
            loaded = unused & set(sys.modules)
            from numpy.testing import assert_equal

            assert_equal(exit_request.code, 0)
            print(sorted(loaded))
    """
    assert run_python(code).splitlines()[-1] == "[]"
