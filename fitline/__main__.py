"""`python -m fitline`."""

from fitline.cli import main

main()
