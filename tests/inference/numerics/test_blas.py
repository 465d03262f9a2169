from threadpoolctl import threadpool_info, threadpool_limits

from bayeszoo.inference.numerics.blas import limit_blas_threads


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_limits_restore_the_original_thread_count():
    first = limit_blas_threads()
    second = limit_blas_threads()
    with limit_blas_threads():  # loads every BLAS
        pass
    with threadpool_limits(2):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_thread_counts() == {2}
