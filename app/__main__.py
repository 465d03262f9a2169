"""Entry point of `python -m bayeszoo`."""

from bayeszoo.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
