"""Readers, stores, calendars and batches."""
