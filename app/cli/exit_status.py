"""The exit statuses of the command line."""

SUCCESS = 0
FAILED_CHECK = 1  # also for an evidence estimate that fails its diagnostics
BAD_INPUT = 2  # as in argparse
INTERRUPTED = 130  # 128 + SIGINT, as in a shell
