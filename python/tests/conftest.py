"""Setup shared by all tests."""

import signal

# A shell starts a job in the background with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
