"""Moved to choices.py."""

from drnflow.reports.choices import choose as choose
