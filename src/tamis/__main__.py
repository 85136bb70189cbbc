"""`python -m tamis` is the `tamis` command."""

from tamis.cli import run_process

if __name__ == "__main__":
    run_process()
