"""Downloading closes from Yahoo into the price store."""
