import time


def repeat(call, seconds=0.25):
    """Calls once to compile, and then for a fixed amount of CPU time."""
    result = call()
    end = time.process_time() + seconds
    while time.process_time() < end:
        call()
    return result
