"""`python -m veritally` is the `veritally` command."""

from veritally.cli.main import main

main()
