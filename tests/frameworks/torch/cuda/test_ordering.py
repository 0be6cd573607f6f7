from samebits.frameworks.torch.cuda.ordering import HOST, Ordering


def test_a_wait_covers_what_came_before_its_event_and_is_handed_on():
    ordering = Ordering()
    early = ordering.tick()
    ordering.record(event=7, stream=1)
    late = ordering.tick()
    assert ordering.follows(1, 1, late)
    assert not ordering.follows(2, 1, early)
    ordering.wait(event=7, stream=2)
    assert (ordering.follows(2, 1, early), ordering.follows(2, 1, late)) == (True, False)
    ordering.record(event=8, stream=2)
    ordering.wait(event=8, stream=3)
    assert ordering.follows(3, 1, early)
    assert not ordering.follows(HOST, 1, early)


def test_what_the_host_waited_for_comes_before_every_stream():
    ordering = Ordering()
    time = ordering.tick()
    ordering.finish(1)
    assert (ordering.follows(5, 1, time), ordering.follows(5, 2, time)) == (True, False)
    ordering.finish_all()
    assert ordering.follows(5, 2, time)
    assert not ordering.follows(5, 2, ordering.tick())
