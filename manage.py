#!/usr/bin/env python
"""Django's own management commands. Day-to-day work goes through the `veritally` command."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
