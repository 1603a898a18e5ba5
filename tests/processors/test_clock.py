from gangline.processors.clock import Clock


def test_a_process_that_is_paused_while_it_reads_the_time_does_not_run_ahead():
    now, pauses = [1000], []

    def read():
        now[0] += pauses.pop(0) if pauses else 0
        return now[0]

    clock = Clock(0, read, read)
    pauses += [0, 10_000]
    clock.now()
    assert clock.now() == now[0] == 11_000
