from retainer.stream.probes import STALL_S, Health


def test_a_worker_whose_loop_has_stopped_turning_is_not_live():
    health = Health()
    health.turn()
    assert (health.live, health.ready) == (True, True)
    health.turned_at -= STALL_S + 1
    assert (health.live, health.ready) == (False, False)
