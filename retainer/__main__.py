"""`python -m retainer`, which is how child processes are started."""

from retainer.cli import main

main()
