"""The command line. It imports no numerical library until a command runs, so `--help` is fast."""

from bayeszoo.cli.runner import main, run_script

__all__ = ["main", "run_script"]
