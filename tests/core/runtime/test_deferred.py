import pytest

from forewarn.core.runtime.deferred import RUN, Deferred


def test_calls_wait_for_a_full_run_or_a_catch_up_and_keep_their_order():
    made = []
    deferred = Deferred(made.append)
    for number in range(RUN + 2):
        deferred.call(number)
    assert made == [*range(RUN)]
    deferred.catch_up()
    assert made == [*range(RUN + 2)]


def test_a_call_that_fails_is_raised_or_else_noted_at_no_cost_to_the_others():
    made = []
    deferred = Deferred(lambda number: made.append(6 // number))
    deferred.call(0)
    with pytest.raises(ZeroDivisionError):
        deferred.catch_up()
    deferred.on_fault = lambda: made.append("fault")
    for number in (1, 0, 2):
        deferred.call(number)
    deferred.catch_up()
    assert made == [6, "fault", 3]
