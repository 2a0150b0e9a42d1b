from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from partita_numerics.threads import limit_library_threads


def get_limited_thread_counts():
    with limit_library_threads():
        return {
            library["num_threads"]
            for library in ThreadpoolController().select(user_api="blas").info()
        }


def test_blas_is_limited_in_another_thread_after_the_main_one():
    assert get_limited_thread_counts() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_limited_thread_counts).result() == {1}
