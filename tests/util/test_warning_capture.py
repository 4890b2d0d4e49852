import threading
import warnings

from daemon_eval.util.warning_capture import capturing_warnings


def test_threads_that_overlap_each_get_their_own_and_leave_nothing_behind():
    before, found = (warnings.showwarning, list(warnings.filters)), {}
    started, first_has_finished = threading.Barrier(2), threading.Event()

    def second():
        with capturing_warnings() as found["second"]:
            started.wait()
            first_has_finished.wait()
            warnings.warn("second", stacklevel=1)

    thread = threading.Thread(target=second)
    with capturing_warnings() as found["first"]:
        thread.start()
        started.wait()
        warnings.warn("first", stacklevel=1)
    first_has_finished.set()
    thread.join()
    assert found == {"first": ["first"], "second": ["second"]}
    assert (warnings.showwarning, warnings.filters) == before
