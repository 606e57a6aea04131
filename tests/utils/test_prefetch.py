from threading import get_ident

import pytest

from darknet_py.utils.prefetch import map_ahead


@pytest.mark.parametrize("size, ahead, most", [(1, 0, 16), (1 << 30, 0, 1), (1 << 30, 5, 5)])
def test_order_is_kept_and_large_results_are_not_piled_up(size, ahead, most):
    items = iter(range(100))
    results = map_ahead(abs, items, ahead, bytes_of=lambda _: size)
    assert [next(results) for _ in range(30)] == list(range(30))
    assert max(1, ahead) <= next(items) - 30 <= most


def test_quick_items_run_on_the_callers_thread_and_keep_their_place():
    results = list(map_ahead(lambda n: (n, get_ident()), range(60), ahead=8, is_quick=lambda n: n % 30 >= 20))
    assert [(n, thread == get_ident()) for n, thread in results] == [(n, n % 30 >= 20) for n in range(60)]
