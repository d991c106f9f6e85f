"""`python -m localsvm` is the `localsvm` command."""

from localsvm._cli.app import main

if __name__ == "__main__":
    raise SystemExit(main())
