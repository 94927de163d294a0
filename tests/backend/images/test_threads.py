import threading

from viewsmith.exchange.process.events import ignore
from viewsmith.images.threads import Stage, in_threads


def test_threads_keep_the_order_and_draw_only_what_memory_allows():
    drawn, finished, second_is_drawn = [], [], threading.Event()

    def items():
        for item in range(20):
            drawn.append(item)
            if item == 1:
                second_is_drawn.set()
            assert len(drawn) - len(finished) <= 2
            yield item

    def work(item):
        assert second_is_drawn.wait(30)
        return -item

    for outcome in in_threads(work, items(), Stage("Huge", 20, 10**12), ignore):
        finished.append(outcome)
    assert finished == [-item for item in range(20)]
